//! The tools as a model reads them.

use std::sync::Arc;

use pubtx_proto::Operation;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::answer::Answer;

pub const STATUS: &str = "pubtx_status";
pub const AMEND: &str = "pubtx_amend";
pub const WITHDRAW: &str = "pubtx_withdraw";
pub const MAX_PAYLOADS: usize = 50;

pub fn name_of(operation: &Operation) -> String {
    format!("{}_{}", operation.provider, operation.operation)
        .replace(|sign: char| !sign.is_ascii_alphanumeric() && sign != '-', "_")
}

/// The account that a call may leave out.
pub fn only_account(operation: &Operation) -> Option<&String> {
    if let [only] = &operation.target_accounts[..] { Some(only) } else { None }
}

pub fn all(operations: &[Operation]) -> Vec<Tool> {
    let receipt = json!({ "type": "string", "description": "The receipt of an earlier answer." });
    let by_receipt = || object([("receipt", receipt.clone())], ["receipt"]);
    let fields =
        json!({ "type": "object", "description": "The fields to change, as the provider names them." });
    let changes = ToolAnnotations::new().destructive(true).idempotent(true);
    let mut tools = Vec::from_iter(operations.iter().map(create));
    tools.push(tool(
        STATUS,
        "Says how an earlier call stands. Waits a little if it is still being worked on.",
        by_receipt(),
        ToolAnnotations::new().read_only(true),
    ));
    if operations.iter().any(|operation| operation.can_amend) {
        tools.push(tool(
            AMEND,
            "Corrects something that you have published, in place. Safe to repeat.",
            object([("receipt", receipt.clone()), ("payload", fields)], ["receipt", "payload"]),
            changes.clone(),
        ));
    }
    if operations.iter().any(|operation| operation.can_withdraw) {
        tools.push(tool(
            WITHDRAW,
            "Takes down something that you have published. Safe to repeat.",
            by_receipt(),
            changes,
        ));
    }
    tools
}

fn tool(name: &str, description: &str, input: Value, annotations: ToolAnnotations) -> Tool {
    let members = |schema: Value| Arc::<JsonObject>::new(schema.as_object().cloned().unwrap_or_default());
    Tool::new(name.to_owned(), description.to_owned(), members(input))
        .with_annotations(annotations)
        .with_raw_output_schema(members(schemars::schema_for!(Answer).to_value()))
}

fn object<'a>(
    members: impl IntoIterator<Item = (&'a str, Value)>,
    required: impl IntoIterator<Item = &'a str>,
) -> Value {
    let members = JsonObject::from_iter(members.into_iter().map(|(name, schema)| (name.to_owned(), schema)));
    json!({ "type": "object", "properties": members, "required": Vec::from_iter(required), "additionalProperties": false })
}

fn create(operation: &Operation) -> Tool {
    let example = operation.example_payload.replace("$TEXT", "…").replace("$NAME", "NAME");
    let example = if example.is_empty() { example } else { format!(", such as {example}") };
    let payload = json!({ "type": "object", "description": format!("The body as the provider's API takes it{example}") });
    let several = json!({
        "type": "array", "items": { "type": "object" }, "minItems": 1, "maxItems": MAX_PAYLOADS,
        "description": "In place of payload: several, which are published in order.",
    });
    let previous = json!({
        "type": "string",
        "description": "The receipt of what you last created with this tool, account and params. Leave it out the first time.",
    });
    let (mut members, mut required) =
        (vec![("payload", payload), ("payloads", several), ("previous", previous)], Vec::new());
    if operation.takes_stored_accounts {
        members.push(("account", json!({ "type": "string", "examples": operation.target_accounts })));
    } else if only_account(operation).is_none() {
        members.push(("account", json!({ "type": "string", "enum": operation.target_accounts })));
    }
    required.extend(only_account(operation).is_none().then_some("account"));
    if !operation.params.is_empty() {
        let params = operation.params.iter().map(|param| {
            let schema = match (&param.allowed_values[..], &*param.example) {
                ([], "") => json!({ "type": "string" }),
                ([], example) => json!({ "type": "string", "examples": [example] }),
                (values, _) => json!({ "type": "string", "enum": values }),
            };
            (&*param.name, schema)
        });
        members.push(("params", object(params, operation.params.iter().map(|param| &*param.name))));
        required.push("params");
    }
    if !operation.files.is_empty() {
        let path = json!({ "type": "string", "description": "A path in the folder that you were given." });
        let names = || operation.files.iter().map(String::as_str);
        members.push(("files", object(names().map(|name| (name, path.clone())), names())));
        required.push("files");
    }
    let what = if operation.description.is_empty() { &operation.operation } else { &operation.description };
    let description = format!(
        "Creates at {}: {}. A repeat with the same arguments sends nothing more. It can{} be amended, and can{} be withdrawn.",
        operation.provider,
        what.trim_end_matches('.'),
        if operation.can_amend { "" } else { "not" },
        if operation.can_withdraw { "" } else { "not" },
    );
    let annotations = ToolAnnotations::new().destructive(false).idempotent(true).open_world(true);
    tool(&name_of(operation), &description, object(members, required), annotations)
}
