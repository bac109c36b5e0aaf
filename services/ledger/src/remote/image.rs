//! The ledger as a remote keeps it: a line that says what it is, and then, sealed, a header and the deflated SQLite file.

use std::io::{Read, Write};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use minicbor::{Decode, Decoder, Encode};
use pubtx_contract::{Span, Time};
use pubtx_machine::Progress;

use super::RemoteError;
use super::shelf::MAX_STORED_BYTES;

/// Also the context of the seal, so no other sealed value passes for a ledger.
const FIRST_LINE: &[u8] = b"pubtx sealed ledger 1\n";

pub trait Seal: Send + Sync {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Option<Vec<u8>>;

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Header {
    /// The run that wrote it, and which of its writes this is.
    #[n(0)]
    pub writer: u64,
    #[n(1)]
    pub number: u64,
    #[n(2)]
    pub written_at: Time,
    /// Zero if its writer holds none.
    #[n(3)]
    pub lease: Span,
    #[n(4)]
    pub is_server: bool,
    /// The ledger's own id and count.
    #[n(5)]
    pub ledger_id: i64,
    #[n(6)]
    pub commits: i64,
}

impl Header {
    pub fn progress(&self) -> Progress {
        Progress { ledger_id: self.ledger_id, commits: self.commits }
    }

    pub fn lease_left(&self, skew: Span) -> Duration {
        (self.written_at + self.lease + skew - Time::from(SystemTime::now())).to_std()
    }
}

pub(super) struct Image {
    pub header: Header,
    packed: Vec<u8>,
}

impl Image {
    pub fn seal(header: Header, ledger: &[u8], seal: &dyn Seal) -> Result<Bytes, RemoteError> {
        let failed = |cause: &str| RemoteError::Unwritable(cause.to_owned());
        let mut packer =
            DeflateEncoder::new(minicbor::to_vec(header).unwrap_or_default(), Compression::fast());
        let plain = packer
            .write_all(ledger)
            .and_then(|()| packer.finish())
            .map_err(|error| failed(&error.to_string()))?;
        let sealed = seal.seal(FIRST_LINE, &plain).ok_or_else(|| failed("the system has no randomness"))?;
        let image = [FIRST_LINE, &sealed].concat();
        if image.len() as u64 > MAX_STORED_BYTES { Err(RemoteError::TooLarge) } else { Ok(image.into()) }
    }

    pub fn open(image: &[u8], seal: &dyn Seal) -> Result<Self, RemoteError> {
        let sealed = image.strip_prefix(FIRST_LINE).ok_or(RemoteError::NotALedger)?;
        let mut plain = seal.open(FIRST_LINE, sealed).ok_or(RemoteError::OtherKey)?;
        let mut decoder = Decoder::new(&plain);
        let header = decoder.decode().or(Err(RemoteError::NotALedger))?;
        plain.drain(..decoder.position());
        Ok(Self { header, packed: plain })
    }

    pub fn unpack(self) -> Result<Vec<u8>, RemoteError> {
        let mut ledger = Vec::new();
        DeflateDecoder::new(&self.packed[..]).read_to_end(&mut ledger).or(Err(RemoteError::NotALedger))?;
        Ok(ledger)
    }
}

#[cfg(test)]
mod properties {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Hides nothing, but like a real seal opens only what is whole.
    struct Checksum;

    impl Seal for Checksum {
        fn seal(&self, context: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
            let sum = BuildHasherDefault::<DefaultHasher>::default().hash_one((context, plain));
            Some([&sum.to_be_bytes(), plain].concat())
        }

        fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
            let plain = sealed.get(size_of::<u64>()..)?;
            (self.seal(context, plain)? == sealed).then(|| plain.to_vec())
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_image_is_read_whole_or_says_why_not(
            (writer, number, is_server, ledger_id, commits) in any::<(u64, u64, bool, i64, i64)>(),
            (time, lease) in (0..4_000_000_000_000_i64, 0..1_000_000_i64),
            ledger in prop::collection::vec(any::<u8>(), 0..200),
            place: Index,
            flip in 1..=255_u8,
        ) {
            let (written_at, lease) = (Time::from_millis(time), Span::millis(lease));
            let header = Header { writer, number, written_at, lease, is_server, ledger_id, commits };
            let mut bytes = Image::seal(header, &ledger, &Checksum).unwrap().to_vec();
            let image = Image::open(&bytes, &Checksum).unwrap();
            prop_assert_eq!((image.header, image.unpack().unwrap()), (header, ledger));

            let place = place.index(bytes.len());
            bytes[place] ^= flip;
            let expected = if place < FIRST_LINE.len() { RemoteError::NotALedger } else { RemoteError::OtherKey };
            for damaged in [&bytes[..], &bytes[..place]] {
                prop_assert_eq!(Image::open(damaged, &Checksum).err().map(|error| error.to_string()), Some(expected.to_string()));
            }
        }
    }
}
