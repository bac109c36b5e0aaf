//! Seeded property tests of the JSON that the HTTP gateway takes, and of the census.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use prost::Message;
use pubtx_contract::Json;
use pubtx_proto as pb;
use tonic::Code;

use super::census::count;
use crate::api::wire::json::API;
use crate::api::wire::json::encode;

const BODY: &str =
    r#"{"publishIntentId":"a","params":{"b":"c"},"payload":{"n":[1.0]},"wait":"1.5s","after":["d"]}"#;

fn publish(body: &str) -> Result<pb::PublishRequest, Code> {
    let message = API.get_message_by_name("pubtx.v1.PublishRequest").unwrap();
    let bytes = encode(message, body.as_bytes()).map_err(|status| status.code())?;
    Ok(pb::PublishRequest::decode(bytes.as_slice()).unwrap())
}

fn any_batch() -> impl Strategy<Value = pb::BatchPublishRequest> {
    let labels = prop::collection::vec(("[a-c]", ".{0,4}"), 0..3);
    let request = (prop::collection::vec(".{0,4}", 0..4), labels, 0..3_usize, "(?s).{0,8}").prop_map(
        |(after, labels, inputs, payload)| pb::PublishRequest {
            after,
            labels: labels.into_iter().collect(),
            inputs: vec![Default::default(); inputs],
            payload,
            ..Default::default()
        },
    );
    prop::collection::vec(request, 1..4)
        .prop_map(|requests| pb::BatchPublishRequest { requests, ..Default::default() })
}

fn entries(batch: &pb::BatchPublishRequest) -> usize {
    let lengths = |one: &pb::PublishRequest| {
        [one.after.len(), one.inputs.len(), one.labels.len(), one.params.len(), one.files.len()]
    };
    batch.requests.len() + batch.requests.iter().flat_map(lengths).sum::<usize>()
}

fn fits(batch: &[u8], mut room: usize) -> bool {
    count(&API.get_message_by_name("pubtx.v1.BatchPublishRequest").unwrap(), batch, &mut room).is_ok()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_payload_keeps_every_digit_as_json_and_as_text(number in r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?", text in "(?s).{0,8}") {
        let payload = format!(r#"{{"n":{number},"text":{}}}"#, Json::String(text).canonical());
        for written in [payload.clone(), Json::String(payload.clone()).canonical()] {
            let request = publish(&format!(r#"{{"payload": {written}}}"#));
            prop_assert_eq!(request.map(|request| request.payload), Ok(payload.clone()));
        }
    }

    #[test]
    fn a_damaged_body_is_json_or_the_callers_mistake(edits in prop::collection::vec((any::<Index>(), r#"[\]\[{}",:\\0-9es.é-]?"#), 0..4)) {
        let mut pieces: Vec<String> = BODY.chars().map(String::from).collect();
        for (place, piece) in edits {
            *place.get_mut(&mut pieces) = piece;
        }
        let body = pieces.concat();
        match publish(&body) {
            Ok(_) => prop_assert!(Json::parse(&body).is_ok()),
            Err(code) => prop_assert!(code == Code::InvalidArgument && body != BODY),
        }
    }

    #[test]
    fn a_batch_takes_room_for_exactly_its_entries(batch in any_batch()) {
        let bytes = batch.encode_to_vec();
        prop_assert!(fits(&bytes, entries(&batch)) && !fits(&bytes, entries(&batch) - 1));
    }

    #[test]
    fn a_damaged_batch_never_decodes_to_more_than_was_counted(batch in any_batch(), place: Index, byte: u8) {
        let mut bytes = batch.encode_to_vec();
        *place.get_mut(&mut bytes) = byte;
        let decoded = pb::BatchPublishRequest::decode(bytes.as_slice()).map_or(0, |batch| entries(&batch));
        prop_assert!(decoded == 0 || !fits(&bytes, decoded - 1));
    }
}
