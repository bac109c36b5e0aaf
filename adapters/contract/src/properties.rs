//! Seeded property tests of canonical JSON, pointers, inputs and made-up intent ids.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Input, Intent, Json, MAX_PAYLOAD_BYTES, Object, Series, Target, step_of};

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::Bool),
        r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,4})?".prop_map(Json::Number),
        "(?s).{0,12}".prop_map(Json::String),
    ];
    leaf.prop_recursive(4, 32, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Json::Array),
            prop::collection::btree_map("(?s).{0,4}", inner, 0..6)
                .prop_map(|members| Json::Object(members.into_iter().collect())),
        ]
    })
}

/// With spaces, members in reverse order, and every character escaped.
fn respelled(value: &Json) -> String {
    let string = |text: &str| {
        format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
    };
    let members = |members: &Object| -> Vec<_> {
        members.iter().rev().map(|(key, value)| format!("{} : {}", string(key), respelled(value))).collect()
    };
    match value {
        Json::String(text) => string(text),
        Json::Array(items) => {
            format!("[ {} ]", items.iter().map(respelled).collect::<Vec<_>>().join(" ,\r\n"))
        }
        Json::Object(object) => format!("{{\t{} }}", members(object).join(" , ")),
        other => other.canonical(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_canonical_form_loses_nothing_and_ignores_spelling(value in any_json()) {
        prop_assert_eq!(&Json::parse(&value.canonical()).unwrap(), &value);
        prop_assert_eq!(Json::parse(&respelled(&value)).unwrap().canonical(), value.canonical());
    }

    #[test]
    fn damaged_json_is_refused_or_has_a_stable_form(
        value in any_json(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[\]\[{}",:\\0-9eu.é-]?"#), 1..4),
    ) {
        let mut pieces: Vec<String> = value.canonical().chars().map(String::from).collect();
        for (place, piece) in edits {
            *place.get_mut(&mut pieces) = piece;
        }
        if let Ok(parsed) = Json::parse(&pieces.concat()) {
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&pieces.concat()).is_ok());
            prop_assert_eq!(Json::parse(&parsed.canonical()).unwrap(), parsed);
        }
    }

    #[test]
    fn a_pointer_leads_to_the_member_that_it_names(names in prop::collection::vec("(?s)(.|~|/|~0|~1|0){0,4}", 0..4), value in any_json()) {
        let pointer: String = names.iter().map(|name| Json::pointer_to(name)).collect();
        let nested = names.iter().rev().fold(value.clone(), |inner, name| Json::Object(Object::from_iter([(name.clone(), inner)])));
        prop_assert_eq!(nested.at(&pointer), Some(&value));
        let mut built = Json::Null;
        *built.slot(&pointer).unwrap() = value.clone();
        prop_assert_eq!(&built, &nested);
    }

    #[test]
    fn any_pointer_is_written_where_it_is_read(value in any_json(), pointer in "(/|/0|/1|/01|~|~0|é){0,4}") {
        if let Some(found) = value.at(&pointer) {
            let mut copy = value.clone();
            prop_assert_eq!(copy.slot(&pointer).cloned(), Some(found.clone()));
            prop_assert_eq!(&copy, &value);
        }
    }

    #[test]
    fn an_inputs_value_is_never_searched_for_placeholders(
        pieces in prop::collection::vec(0..3_usize, 0..8),
        first in "(<a>|<b>|<|é|\"){0,3}",
        second in "(<a>|<b>|a>|é|\"){0,3}",
    ) {
        let payload = |texts: [&str; 3]| {
            let text: String = [0, 1].iter().chain(&pieces).map(|piece: &usize| texts[*piece]).collect();
            Json::Array(vec![Json::String(text)])
        };
        let input = |name: &str| Input {
            intent_id: name.into(),
            output: "id".into(),
            target: Target::Placeholder { pointer: "/0".into(), text: format!("<{name}>") },
        };
        let intent = Intent { inputs: [input("a"), input("b")].into(), ..Intent::default() };
        let values = [&first, &second].map(|value| Json::String(value.clone()).canonical());
        let (_, filled) = intent.fill(payload(["<a>", "<b>", "é"]), &values, MAX_PAYLOAD_BYTES).unwrap();
        prop_assert_eq!(filled, payload([first.as_str(), second.as_str(), "é"]));
    }

    #[test]
    fn a_made_up_id_gives_its_name_back_to_its_own_series_only(name in "(a|é|/|#|-|2|#revision-|#edit-|#withdrawal-){1,5}", count in 0..200_usize) {
        let all = [Series::Revision, Series::Edit, Series::Withdrawal];
        for series in all {
            let id = series.next(&name, count);
            prop_assert_eq!(all.map(|other| other.name_in(&id)), all.map(|other| (other == series).then_some(name.as_str())));
            prop_assert_eq!(step_of(&id), if series == Series::Revision { &name } else { &id });
            prop_assert!(series.name_in(&(id + "a")).is_none());
        }
    }
}
