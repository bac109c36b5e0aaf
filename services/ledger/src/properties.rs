//! Seeded property tests of what the ledger stores, and of its URL.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubtx_contract::{Change, ChangeKind, Check, CheckKind, Class, File, Input, Intent, Target, Terms, Time};
use pubtx_engine::{Head, SHORT_PAYLOAD_BYTES, Snapshot, TraceLink};
use pubtx_machine::{Event, Schedule};
use url::Url;

use crate::encoding::{
    Names, decode_events, decode_head, decode_snapshot, encode_events, encode_head, encode_snapshot,
    pack_body, unpack_body,
};
use crate::location::{Backend, Location, LocationError};
use crate::remote::{Address, Place};

/// Two of these are often the same, which the encoding treats apart.
const TEXT: &str = "(?s)(a|.{0,8})";
const HASH: &str = "sha256:[0-9a-f]{64}|sha256:[0-9a-fA-F]{0,5}|[a-z:]{0,8}";

fn any_time() -> impl Strategy<Value = Time> {
    (0..4_000_000_000_000_i64).prop_map(Time::from_millis)
}

fn any_intent() -> impl Strategy<Value = Intent> {
    let plain = (TEXT, TEXT, TEXT, TEXT, TEXT, btree_map(TEXT, TEXT, 0..3), HASH).prop_map(
        |(scope, intent_id, provider, account, operation, params, payload_hash)| Intent {
            scope,
            intent_id,
            provider,
            account,
            operation,
            params,
            payload_hash,
            ..Intent::default()
        },
    );
    let target = prop_oneof![
        TEXT.prop_map(Target::Param),
        TEXT.prop_map(Target::Slot),
        (TEXT, TEXT).prop_map(|(pointer, text)| Target::Placeholder { pointer, text }),
    ];
    let input =
        (TEXT, TEXT, target).prop_map(|(intent_id, output, target)| Input { intent_id, output, target });
    let file = (HASH, TEXT, TEXT, any::<u64>()).prop_map(|(digest, name, media_type, size)| File {
        digest,
        name,
        media_type,
        size,
    });
    let change = (select(vec![ChangeKind::Amend, ChangeKind::Withdraw]), TEXT)
        .prop_map(|(kind, subject)| Change { kind, subject });
    let step =
        (btree_set(TEXT, 0..2), btree_set(input, 0..2), btree_map(TEXT, file, 0..2), option::of(change));
    (plain, option::of(step)).prop_map(|(plain, step)| {
        let (after, inputs, files, change) =
            step.unwrap_or((BTreeSet::new(), BTreeSet::new(), BTreeMap::new(), None));
        Intent { after, inputs, files, change, ..plain }
    })
}

fn any_head() -> impl Strategy<Value = Head> {
    let trace = (TEXT, any::<u64>(), any::<bool>(), TEXT)
        .prop_map(|(trace_id, span_id, sampled, state)| TraceLink { trace_id, span_id, sampled, state });
    let terms = (TEXT, option::of(TEXT), option::of(any_time()), any::<u64>()).prop_map(
        |(key, source, expires_at, version)| {
            Arc::new(Terms { key, source, expires_at, version, ..Terms::default() })
        },
    );
    let schedule = (option::of(any_time()), option::of(any_time()))
        .prop_map(|(send_after, send_before)| Schedule { send_after, send_before });
    let (labels, stored_as) = (btree_map(TEXT, TEXT, 0..3), option::of((TEXT, TEXT)));
    (any_intent(), TEXT, TEXT, TEXT, labels, trace, terms, schedule, stored_as, any::<Option<u32>>())
        .prop_map(
            |(
                intent,
                caller,
                account_id,
                approval_ref,
                labels,
                trace,
                terms,
                schedule,
                stored_as,
                server,
            )| Head {
                intent,
                caller,
                account_id,
                approval_ref,
                labels,
                trace,
                terms,
                schedule,
                stored_as,
                server,
            },
        )
}

fn any_snapshot() -> impl Strategy<Value = Snapshot> {
    let kind = select(vec![
        CheckKind::Id,
        CheckKind::Account,
        CheckKind::State,
        CheckKind::Marker,
        CheckKind::Content,
    ]);
    let check =
        (kind, TEXT, TEXT, TEXT, any::<bool>()).prop_map(|(kind, subject, expected, observed, passed)| {
            Check { kind, subject, expected, observed, passed }
        });
    (TEXT, any_time(), TEXT, HASH, any::<bool>(), vec(check, 0..4), vec(TEXT, 0..3), TEXT).prop_map(
        |(resource_id, read_at, method, body_hash, truncated, checks, uncompared, body)| Snapshot {
            resource_id,
            read_at,
            method,
            body_hash,
            truncated,
            checks,
            uncompared,
            body,
        },
    )
}

fn any_events() -> impl Strategy<Value = Vec<Event>> {
    let class = select(vec![Class::Accepted, Class::Rejected, Class::Throttled, Class::NotSent]);
    let answered = (any::<u32>(), class, any::<u16>(), TEXT, option::of(TEXT), any::<bool>()).prop_map(
        |(attempt, class, status, detail, resource_id, late)| Event::Answered {
            attempt,
            class,
            status,
            detail: detail.into(),
            resource_id,
            late,
        },
    );
    let event = prop_oneof![
        select(vec![Event::Accepted, Event::Restored]),
        (TEXT, vec(TEXT, 0..3)).prop_map(|(by, fields)| Event::RepeatRefused { by, fields }),
        any::<u32>().prop_map(|attempt| Event::Sending { attempt }),
        answered,
    ];
    vec(event, 0..5)
}

/// No payload, a short one, the longest that is a dictionary, or one byte more; and a body that quotes both its ends.
fn any_body_and_payload() -> impl Strategy<Value = (String, Option<String>)> {
    let length =
        option::of(prop_oneof![0..200_usize, Just(SHORT_PAYLOAD_BYTES), Just(SHORT_PAYLOAD_BYTES + 1)]);
    (length, any::<u64>(), "(?s).{0,40}").prop_map(|(length, seed, own)| {
        let payload = length.map(|length| noise(seed, length));
        let text = payload.as_deref().unwrap_or_default();
        let (start, end) = (&text[..text.len().min(60)], &text[text.len().saturating_sub(60)..]);
        (format!("{start}{own}{end}{own}"), payload)
    })
}

fn any_edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    vec(any::<(Index, u8)>(), 1..4)
}

fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn damaged(mut bytes: Vec<u8>, edits: Vec<(Index, u8)>) -> Vec<u8> {
    for (place, byte) in edits {
        *place.get_mut(&mut bytes) = byte;
    }
    bytes
}

/// The columns are those of `like`.
fn load_head(bytes: &[u8], like: &Head) -> Option<Head> {
    let Intent { scope, intent_id, provider, account, .. } = like.intent.clone();
    let names = Names { scope, intent_id, provider, account, trace_id: like.trace.trace_id.clone() };
    decode_head((Some(bytes), None), names)
}

fn load_snapshot(bytes: &[u8], like: &Snapshot) -> Option<Snapshot> {
    decode_snapshot((Some(bytes), None), like.body.clone())
}

fn load_events(bytes: &[u8]) -> Option<Vec<Event>> {
    decode_events((Some(bytes), None))
}

/// What it is, and the warnings.
fn locate(url: &str) -> (Result<Location, LocationError>, Vec<String>) {
    let mut warnings = Vec::new();
    (Location::parse(url, Path::new("/config"), &mut warnings), warnings)
}

fn is_at(url: &str, address: Address) -> bool {
    locate(url).0 == Ok(Location(Backend::Remote(Place::new(address).unwrap())))
}

fn server_url(url: &str) -> Option<String> {
    match locate(url).0.ok()?.0 {
        Backend::Postgres(url) => Some(url),
        Backend::Sqlite(_) | Backend::Remote(_) => None,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_head_is_read_whole_or_not_at_all(head in any_head(), cut in any::<Index>()) {
        let bytes = encode_head(&head);
        prop_assert!(load_head(&bytes[..cut.index(bytes.len())], &head).is_none());
        prop_assert_eq!(load_head(&bytes, &head), Some(head.clone()));
    }

    #[test]
    fn a_snapshot_is_read_whole_or_not_at_all(snapshot in any_snapshot(), cut in any::<Index>()) {
        let bytes = encode_snapshot(&snapshot);
        prop_assert!(load_snapshot(&bytes[..cut.index(bytes.len())], &snapshot).is_none());
        prop_assert_eq!(load_snapshot(&bytes, &snapshot), Some(snapshot.clone()));
    }

    #[test]
    fn events_are_read_whole_or_not_at_all(events in any_events(), cut in any::<Index>()) {
        let bytes = encode_events(&events);
        prop_assert!(load_events(&bytes[..cut.index(bytes.len())]).is_none());
        prop_assert_eq!(load_events(&bytes), Some(events));
    }

    #[test]
    fn a_damaged_head_is_refused_or_can_be_stored_again(head in any_head(), edits in any_edits()) {
        if let Some(read) = load_head(&damaged(encode_head(&head), edits), &head) {
            prop_assert_eq!(load_head(&encode_head(&read), &head), Some(read));
        }
    }

    #[test]
    fn a_damaged_snapshot_is_refused_or_can_be_stored_again(snapshot in any_snapshot(), edits in any_edits()) {
        if let Some(read) = load_snapshot(&damaged(encode_snapshot(&snapshot), edits), &snapshot) {
            prop_assert_eq!(load_snapshot(&encode_snapshot(&read), &snapshot), Some(read));
        }
    }

    #[test]
    fn damaged_events_are_refused_or_can_be_stored_again(events in any_events(), edits in any_edits()) {
        if let Some(read) = load_events(&damaged(encode_events(&events), edits)) {
            prop_assert_eq!(load_events(&encode_events(&read)), Some(read));
        }
    }

    #[test]
    fn a_body_is_unpacked_whatever_the_length_of_its_payload((body, payload) in any_body_and_payload()) {
        let packed = pack_body(&body, payload.as_deref());
        prop_assert_eq!(unpack_body(&packed, payload.as_deref()), Some(body));
    }

    #[test]
    fn a_body_that_repeats_its_payload_takes_little_room(seed in any::<u64>()) {
        let payload = noise(seed, 1024);
        let body = [r#"{"id":7,"text":""#, payload.as_str(), r#"","author":"alice"}"#].concat();
        let packed = pack_body(&body, Some(payload.as_str()));
        prop_assert!(packed.len() < 150, "{} bytes", packed.len());
        prop_assert_eq!(unpack_body(&packed, Some(payload.as_str())), Some(body));
    }

    #[test]
    fn a_damaged_body_is_refused_or_of_a_bounded_size(
        (body, payload) in any_body_and_payload(),
        edits in any_edits(),
        cut in any::<Index>(),
    ) {
        let packed = damaged(pack_body(&body, payload.as_deref()), edits);
        for bytes in [&packed[..], &packed[..cut.index(packed.len())]] {
            // The payload may be gone, too.
            for dictionary in [payload.as_deref(), None] {
                prop_assert!(unpack_body(bytes, dictionary).is_none_or(|read| read.len() <= bytes.len() * 256));
            }
        }
    }

    #[test]
    fn a_sqlite_url_is_a_file_beside_the_config(
        start in "sqlite:(//)?",
        path in "[a-z][a-z./ é]{0,8}[a-z]",
        end in r"(\?mode=rwc)?",
    ) {
        let (location, expected) = (locate(&format!(" {start}{path}{end} ")).0.unwrap(), Path::new("/config").join(&path));
        prop_assert_eq!(location.as_file(), Some(expected.as_path()));
        let refusal = locate(&format!("{start}{path}?cache=shared")).0.err();
        prop_assert_eq!(refusal, Some(LocationError::NotAFile));
    }

    #[test]
    fn a_postgres_url_keeps_what_the_driver_knows_and_warns_of_the_rest(value in "(?s).{0,8}", unknown in "x[a-z_]{0,6}") {
        let mut url = Url::parse("postgres://user:secret@host:5432/ledger").unwrap();
        url.query_pairs_mut().append_pair("password", &value);
        let expected = format!("{url}&sslmode=verify-full");
        url.query_pairs_mut().append_pair(&unknown, &value);
        prop_assert_eq!(server_url(url.as_str()), Some(expected));
        let warnings = locate(url.as_str()).1;
        prop_assert!(warnings.len() == 1 && warnings[0].contains(&unknown));
    }

    #[test]
    fn nothing_that_is_said_of_a_url_quotes_its_password(
        scheme in "(postgres|postgresql|sqlite|mysql|)(://|:|)",
        before in r"(?s)(.|[/?#&=@:%\[]){0,4}",
        after in r"(?s)(.|[/?#&=@:%\[]){0,4}",
    ) {
        let password = format!("{before}hunter2{after}");
        for url in [format!("{scheme}user:{password}@host/ledger"), format!("{scheme}host/ledger?pasword={password}")] {
            let (location, mut said) = locate(&url);
            said.extend(location.err().map(|error| error.to_string()));
            prop_assert!(said.iter().all(|text| !text.contains("hunter2")));
        }
    }

    #[test]
    fn a_git_url_keeps_its_remote_whole(remote in r"(https://|git://|git@host:|\.\./)?[a-zé][a-z./:@]{0,8}", gap in " ?") {
        let url = if remote.starts_with("git://") { remote.clone() } else { format!("git:{gap}{remote}{gap}") };
        let address = Address::Git { remote, folder: "/config".into() };
        prop_assert!(is_at(&url, address));
        prop_assert_eq!(locate(&format!("git:{gap}")).0.err(), Some(LocationError::NoRemote));
    }

    #[test]
    fn an_s3_url_needs_a_bucket_and_a_key(bucket in "[a-z.-]{0,3}", key in "[a-zé/]{0,3}|/{1,2}") {
        let url = format!("s3://{bucket}/{key}");
        if bucket.is_empty() || key.trim_matches('/').is_empty() {
            prop_assert_eq!(locate(&url).0.err(), Some(LocationError::NoKey));
        } else {
            let address = Address::Bucket([bucket, key].join("/"));
            prop_assert!(is_at(&url, address));
        }
    }
}
