//! A tool's arguments, as models write them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use pubtx_contract::Json;
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Create {
    pub account: Option<String>,
    #[serde(default)]
    pub params: BTreeMap<String, Value>,
    pub payload: Option<Value>,
    pub payloads: Option<Vec<Value>>,
    #[serde(default)]
    pub files: BTreeMap<String, PathBuf>,
    pub previous: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ByReceipt {
    pub receipt: String,
    pub payload: Option<Value>,
}

fn has_rounded_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|number| number.abs() >= 1e15)
        }
        Value::Array(all) => all.iter().any(has_rounded_number),
        Value::Object(all) => all.values().any(has_rounded_number),
        _ => false,
    }
}

/// Models often give an object as its JSON text.
pub fn canonical(payload: &Value) -> anyhow::Result<String> {
    ensure!(
        !has_rounded_number(payload),
        "the payload has a number that is too long to arrive whole; give the payload as JSON text"
    );
    let text = payload.as_str().map_or_else(|| payload.to_string(), str::to_owned);
    Ok(Json::parse(&text).map_err(|error| anyhow::anyhow!("the payload {error}"))?.canonical())
}

/// A number has one spelling, so that 1.0 is no other place than 1.
pub fn param((name, value): (String, Value)) -> anyhow::Result<(String, String)> {
    ensure!(
        !has_rounded_number(&value),
        "params.{name} is too long a number to arrive whole; give it as text"
    );
    let text = match value {
        Value::String(text) => text,
        Value::Number(number) => number
            .as_f64()
            .filter(|_| number.is_f64())
            .map_or_else(|| number.to_string(), |number| number.to_string()),
        Value::Bool(value) => value.to_string(),
        _ => bail!("params.{name} must be text"),
    };
    Ok((name, text))
}

pub fn parse<T: DeserializeOwned>(arguments: JsonObject) -> anyhow::Result<T> {
    Ok(serde_path_to_error::deserialize(Value::Object(arguments))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_param_that_may_have_been_rounded_is_refused() {
        assert!(super::param(("chat".into(), serde_json::from_str("14411600000000440.0").unwrap())).is_err());
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_payload_keeps_every_digit_or_is_asked_for_as_text(number in "-?[1-9][0-9]{0,24}", text in "(?s).{0,8}") {
            let written = format!(r#"{{ "text": {}, "n": [{number}] }}"#, json!(text));
            let expected = format!(r#"{{"n":[{number}],"text":{}}}"#, json!(text));
            prop_assert_eq!(&canonical(&json!(written)).unwrap(), &expected);
            match canonical(&serde_json::from_str(&written).unwrap()) {
                Ok(payload) => prop_assert_eq!(payload, expected),
                Err(error) => prop_assert!(number.len() > 15 && error.to_string().contains("JSON text"), "{}", error),
            }
        }

        #[test]
        fn a_param_keeps_every_digit_or_is_refused_by_name(number in "-?[1-9][0-9]{0,24}", fraction in r"(\.0)?") {
            match param(("chat".into(), serde_json::from_str(&format!("{number}{fraction}")).unwrap())) {
                Ok((_, text)) => prop_assert_eq!(text, number),
                Err(error) => prop_assert!(number.len() > 15 && error.to_string().contains("params.chat"), "{}", error),
            }
        }
    }
}
