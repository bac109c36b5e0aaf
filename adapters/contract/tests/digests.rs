//! The canonical form, the hash and the key are permanent. The vectors were computed apart from this code.
#![allow(clippy::unwrap_used)]

use pubtx_contract::{Change, ChangeKind, Intent, Json, JsonError, Key, MAX_DEPTH, sha256_label};

const HASH: &str = "sha256:8a26a86ed7e61272e0afb03c13f8fea4da5cd605fd18304e72bd18f17f6684ac";

fn canonical(text: &str) -> String {
    Json::parse(text).unwrap().canonical()
}

fn intent() -> Intent {
    Intent {
        scope: "newsroom".into(),
        intent_id: "release-42".into(),
        provider: "blog".into(),
        account: "alice".into(),
        operation: "post".into(),
        params: [("board".into(), "news".into()), ("lang".into(), "en".into())].into(),
        payload_hash: HASH.into(),
        ..Intent::default()
    }
}

#[test]
fn the_hash_and_the_key_are_pinned() {
    let text = canonical(r#" { "text": "H\u0065llo", "tags": ["\u00e9", "\u0001\u000a"], "amount": 1.0 } "#);
    assert_eq!(text, r#"{"amount":1.0,"tags":["é","\u0001\n"],"text":"Hello"}"#);
    assert_eq!(sha256_label(text.as_bytes()), HASH);
    assert_eq!(intent().key().base32(Key::DEFAULT_LENGTH), "dnbhery3r5v56mlglcyqtdmje");
}

#[test]
fn the_key_of_a_change_is_pinned() {
    for (kind, key) in [
        (ChangeKind::Amend, "viryyu6nmi4et3f6ef57npegg"),
        (ChangeKind::Withdraw, "jucudy4ya4cqzntlwkx3pe744"),
    ] {
        let change = Intent { change: Some(Change { kind, subject: "first".into() }), ..intent() };
        assert_eq!(change.key().base32(Key::DEFAULT_LENGTH), key);
    }
}

#[test]
fn the_canonical_form_is_pinned() {
    for (text, expected) in [
        ("[1, 1.0, 1e0, 1E+0, -0, 12345678901234567890123]", "[1,1.0,1e0,1E+0,-0,12345678901234567890123]"),
        // By UTF-8 bytes; UTF-16 would put the emoji first.
        (r#"{"🙂": 1, "\uffff": 2, "a": 3, "B": 4}"#, "{\"B\":4,\"a\":3,\"\u{ffff}\":2,\"🙂\":1}"),
        (r#""\/ \ud83d\ude42 \u007f \u0000 \u001F \b""#, "\"/ 🙂 \u{7f} \\u0000 \\u001f \\b\""),
    ] {
        assert_eq!(canonical(text), expected);
    }
}

#[test]
fn what_has_no_canonical_form_is_refused() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert!(Json::parse(&nested(MAX_DEPTH)).is_ok());
    assert!(matches!(Json::parse(&nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep)));
    assert!(Json::parse(&nested(500_000)).is_err());
    assert!(matches!(Json::parse(r#"[{"a": 1, "\u0061": 1}]"#), Err(JsonError::RepeatedKey(_))));
    for text in ["", "{} {}", "01", "NaN", r#""\ud83d""#, "[1,]"] {
        assert!(matches!(Json::parse(text), Err(JsonError::Syntax(_))), "{text}");
    }
}

#[test]
fn every_part_of_the_identity_changes_the_key() {
    let changes: [fn(&mut Intent); 9] = [
        |intent| intent.scope.push('x'),
        |intent| intent.intent_id.push('x'),
        |intent| intent.provider.push('x'),
        |intent| intent.account.push('x'),
        |intent| intent.operation.push('x'),
        |intent| intent.payload_hash.push('x'),
        |intent| drop(intent.params.insert("board".into(), "other".into())),
        |intent| drop(intent.params.insert(String::new(), String::new())),
        |intent| (intent.scope, intent.intent_id) = ("newsroomr".into(), "elease-42".into()),
    ];
    for change in changes {
        let mut changed = intent();
        change(&mut changed);
        assert_ne!(changed.key(), intent().key(), "{changed:?}");
    }
}
