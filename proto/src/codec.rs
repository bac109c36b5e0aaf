//! Protobuf that refuses a request with an unknown field. A server that passed over one could do at once what
//! its caller had asked to have done later. Responses may gain fields, so they are read as usual.

use std::marker::PhantomData;

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{Message, Name};
use tonic::Status;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder};
use tonic_prost::{ProstDecoder, ProstEncoder};

/// Each message's name, with the number and the type's name of each of its fields.
const FIELDS: &[(&str, &[(u32, &str)])] = include!(concat!(env!("OUT_DIR"), "/fields.rs"));

/// Room for a usual message, where tonic's own takes 8 KiB for each. A stream is still sent 32 KiB at a time.
fn buffers() -> BufferSettings {
    BufferSettings::new(3 << 10, 32 << 10)
}

pub(crate) struct StrictCodec<T, U>(PhantomData<(T, U)>);

impl<T, U> Default for StrictCodec<T, U> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Message + Send + 'static, U: Message + Name + Default + Send + 'static> Codec for StrictCodec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = StrictDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(buffers())
    }

    fn decoder(&mut self) -> Self::Decoder {
        StrictDecoder(ProstDecoder::new(buffers()))
    }
}

pub(crate) struct StrictDecoder<U>(ProstDecoder<U>);

impl<U: Message + Name + Default> Decoder for StrictDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        if U::NAME.ends_with("Request")
            && let Some((message, number)) = unknown_field(U::NAME, bytes.chunk())
        {
            return Err(Status::invalid_argument(format!(
                "this server does not know field {number} of {message}; upgrade it"
            )));
        }
        self.0.decode(bytes)
    }
}

/// Bytes that are no message at all are left for the decoder to refuse.
fn unknown_field(name: &str, mut bytes: &[u8]) -> Option<(&'static str, u32)> {
    let (message, fields) = FIELDS.iter().find(|(message, _)| *message == name)?;
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let Some((_, type_name)) = fields.iter().find(|(known, _)| *known == number) else {
            return Some((message, number));
        };
        if wire_type == WireType::LengthDelimited && !type_name.is_empty() {
            let length = decode_varint(&mut bytes).ok()?.try_into().ok()?;
            if let Some(unknown) = unknown_field(type_name, bytes.split_off(..length)?) {
                return Some(unknown);
            }
        } else {
            skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::unknown_field;

    #[test]
    fn an_unknown_field_is_found_in_a_maps_value() {
        // `files` has one entry, whose `File` has only this field.
        let with_field = |number: u8| [(14 << 3) | 2, 4, (2 << 3) | 2, 2, number << 3, 1];
        assert_eq!(unknown_field("PublishRequest", &with_field(4)), None);
        assert_eq!(unknown_field("PublishRequest", &with_field(15)), Some(("File", 15)));
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use prost::Message;

    use super::unknown_field;
    use crate::{File, PublishRequest, span};

    fn encoded(text: &str) -> Vec<u8> {
        let file = File { name: text.into(), size: Some(1), ..File::default() };
        let request = PublishRequest {
            payload: text.into(),
            params: [(text.to_owned(), text.to_owned())].into(),
            files: [(text.to_owned(), file)].into(),
            wait: Some(span(1500)),
            ..PublishRequest::default()
        };
        request.encode_to_vec()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_a_field_that_was_added_is_unknown(text in "(?s).{0,40}", number in 1000..100_000_u32, value: u64) {
            let mut bytes = encoded(&text);
            prop_assert_eq!(unknown_field("PublishRequest", &bytes), None);
            prost::encoding::uint64::encode(number, &value, &mut bytes);
            prop_assert_eq!(unknown_field("PublishRequest", &bytes), Some(("PublishRequest", number)));
        }

        #[test]
        fn a_damaged_request_is_judged_alike_before_a_sound_one(text in "[a-z]{0,8}", place: Index, byte: u8) {
            let mut bytes = encoded(&text);
            *place.get_mut(&mut bytes) = byte;
            let verdict = unknown_field("PublishRequest", &bytes);
            // Two messages in a row are one message, so what follows cannot hide an unknown field.
            if PublishRequest::decode(bytes.as_slice()).is_ok() {
                bytes.extend(encoded(&text));
                prop_assert_eq!(unknown_field("PublishRequest", &bytes), verdict);
            }
        }
    }
}
