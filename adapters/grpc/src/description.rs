//! An adapter's description, as a profile.

use std::time::Duration;

use pubtx_contract::Span;
use pubtx_proto as pb;
use serde_json::{Map, Value, json};

use crate::Address;
use crate::remote::{OUTCOMES, is_unconnected};

/// An adapter that starts along with pubtx gets this long.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);
/// A lookup's filter by time allows for a provider's clock that is this far behind.
const CLOCK_ALLOWANCE: &str = "5m";

/// Asks the adapter, and gives the text of a profile. It blocks, since loading a config does.
pub fn describe(address: &Address) -> Result<String, String> {
    let ask = async {
        loop {
            match address.client().describe(pb::DescribeRequest {}).await {
                Err(status) if is_unconnected(&status) => tokio::time::sleep(PAUSE).await,
                answer => {
                    return answer.map_err(|status| format!("its Describe failed: {}", status.message()));
                }
            }
        }
    };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        let answer = runtime.block_on(async { tokio::time::timeout(PATIENCE, ask).await });
        answer
            .map_err(|_| format!("no adapter answered at {} within {}", address.url, Span::from(PATIENCE)))?
    };
    let answer =
        std::thread::scope(|scope| scope.spawn(run).join()).map_err(|_| "it could not be asked")??;
    profile_text(answer.get_ref())
}

fn profile_text(described: &pb::DescribeResponse) -> Result<String, String> {
    toml::to_string(&without_nulls(profile(described))).map_err(|error| error.to_string())
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, member)| !member.is_null())
            .map(|(name, member)| (name, without_nulls(member)))
            .collect(),
        other => other,
    }
}

fn span(duration: Option<prost_types::Duration>) -> Option<String> {
    duration.map(|duration| {
        format!(
            "{}ms",
            duration
                .seconds
                .saturating_mul(1000)
                .saturating_add((i64::from(duration.nanos) + 999_999) / 1_000_000)
        )
    })
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn profile(described: &pb::DescribeResponse) -> Value {
    let operations =
        described.operations.iter().map(|(name, described)| (name.clone(), operation(name, described)));
    json!({
        "description": described.description,
        "provenance": { "source": given(&described.source), "checked": given(&described.checked), "valid_for": span(described.valid_for) },
        // Any scheme would do: it only marks that there is a secret, which the adapter is handed unchanged.
        "auth": described.needs_secret.then(|| json!({ "basic": "{secret}" })),
        "retry_after": [{ "body": "/retry_after_ms", "unit": "milliseconds" }],
        "operations": Map::from_iter(operations),
    })
}

fn operation(name: &str, described: &pb::AdapterOperation) -> Value {
    let params = Map::from_iter(
        described.params.iter().map(|param| (param.clone(), format!("{{params.{param}}}").into())),
    );
    let literal = name.replace('{', "{{").replace('}', "}}");
    let request = |method: &str, more: Value, mut body: Value| {
        body["call"] =
            json!({ "operation": literal, "params": params, "key": "{key}", "account": "{account}" });
        let mut table = json!({ "method": "POST", "path": format!("/pubtx.v1.AdapterService/{method}"), "body": body, "reads_only": (method != "Send").then_some(true) });
        for (key, value) in more.as_object().into_iter().flatten() {
            table[key] = value.clone();
        }
        table
    };
    let scope = |is_account_scoped| if is_account_scoped { "account" } else { "credential" };
    let rules = OUTCOMES.map(|(_, status, class)| json!({ "status": [status], "means": class.name() }));
    let has_files = !described.files.is_empty();
    let create = json!({
        "timeout": span(described.timeout), "settle": span(described.settle), "id": "/id", "rules": rules,
        "files": described.files, "refuse": described.refuse,
        "encoding": has_files.then_some("multipart"), "payload_part": has_files.then_some("request"),
    });
    let compare = described.compare.iter().map(|compare| {
        json!({ "sent": compare.sent, "read": format!("/content{}", compare.read), "normalize": compare.normalize, "optional": compare.optional })
    });
    let shown = described.files.iter().filter(|_| described.shows_files);
    let shown = shown.map(|file| {
        (file.clone(), json!({ "sha256": format!("/files{}", pubtx_contract::Json::pointer_to(file)) }))
    });
    let read_back =
        json!({ "account": "/account", "compare": Vec::from_iter(compare), "files": Map::from_iter(shown) });
    let outputs =
        described.outputs.iter().map(|(name, pointer)| (name.clone(), format!("/content{pointer}").into()));
    let lookup = described.lookup.map(|lookup| {
        let list = json!({
            "items": "/resources", "account": "/account", "lag": span(lookup.lag), "scope": scope(lookup.account_scoped),
            "next": { "cursor": "/next", "body": "/page_token" },
            "floor": { "body": "/since", "format": "epoch", "allowance": CLOCK_ALLOWANCE },
        });
        request("Lookup", list, json!({}))
    });
    json!({
        "description": described.description,
        "example": given(&described.example_payload).map(|payload| json!({ "payload": payload })),
        "outputs": Map::from_iter(outputs),
        "create": request("Send", create, json!({ "payload": "{payload}" })),
        "key": described.key.map(|key| json!({ "header": "Idempotency-Key", "window": span(key.window), "concurrent_safe": key.concurrent_safe, "scope": scope(key.account_scoped) })),
        "marker": lookup.as_ref().map(|_| json!({ "read": "/key" })),
        "lookup": lookup,
        "read_back": (described.shows_files || !described.compare.is_empty()).then(|| request("ReadBack", read_back, json!({ "id": "{id}" }))),
    })
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pubtx_config::TomlFile;
    use pubtx_http::Profile;

    use super::{pb, profile_text};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_description_keeps_its_names_and_never_shortens_its_timeout(
            name in r#"[a-z{}"'./\\ é]{1,8}"#,
            param in "[a-z_]{1,6}",
            seconds in 1..599_u32,
            nanos in 0..1_000_000_000_u32,
        ) {
            let timeout = prost_types::Duration { seconds: seconds.into(), nanos: nanos.cast_signed() };
            let operation = pb::AdapterOperation { params: vec![param.clone()], timeout: Some(timeout), ..Default::default() };
            let described = pb::DescribeResponse { operations: [(name.clone(), operation)].into(), ..Default::default() };
            let profile = Profile::parse(&TomlFile::new("adapter", profile_text(&described).unwrap())).unwrap();
            let outline = profile.outlines().remove(0);
            prop_assert_eq!(outline.timeout.as_millis(), i64::from(seconds * 1000 + nanos.div_ceil(1_000_000)));
            prop_assert_eq!((outline.name, outline.params), (name, vec![param]));
        }
    }
}
