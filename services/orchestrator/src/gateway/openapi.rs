//! The gateway's OpenAPI description, made from the .proto files and their comments.

use std::collections::BTreeMap;

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};

use crate::api::errors::ErrorReason;

type Schemas = BTreeMap<String, Value>;

pub fn openapi() -> Value {
    let mut schemas = Schemas::from([("Error".to_owned(), error_schema())]);
    let paths: BTreeMap<_, _> = super::methods()
        .iter()
        .map(|method| (super::path_of(method), json!({ "post": operation(method, &mut schemas) })))
        .collect();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "pubtx", "version": "v1", "description": "The gRPC API in the protobuf JSON mapping." },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": { "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } }, "schemas": schemas },
    })
}

fn error_schema() -> Value {
    let text = json!({ "type": "string" });
    let members = json!({
        "code": { "type": "integer", "description": "The gRPC status code." },
        "reason": { "type": "string", "enum": Vec::from_iter(ErrorReason::ALL.iter().map(|reason| reason.name())) },
        "message": text,
        "metadata": { "type": "object", "additionalProperties": text },
    });
    let error = json!({ "type": "object", "required": ["code", "reason", "message", "metadata"], "properties": members });
    json!({ "type": "object", "required": ["error"], "properties": { "error": error } })
}

fn operation(method: &MethodDescriptor, schemas: &mut Schemas) -> Value {
    let (media_type, answer) = if method.is_server_streaming() {
        ("application/x-ndjson", "A line for each message. An Error can be the last.")
    } else {
        ("application/json", "The answer.")
    };
    let mut operation = json!({
        "operationId": method.name(),
        "tags": [method.parent_service().name()],
        "responses": {
            "200": { "description": answer, "content": { media_type: { "schema": message(&method.output(), schemas) } } },
            "default": { "description": "A refusal.", "content": { "application/json": { "schema": reference("Error") } } },
        },
    });
    if method.is_client_streaming() {
        operation["requestBody"] = json!({ "content": { "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } } });
        operation["parameters"] =
            json!([{ "name": "digest", "in": "query", "schema": { "type": "string" } }]);
    } else {
        operation["requestBody"] =
            json!({ "content": { "application/json": { "schema": message(&method.input(), schemas) } } });
    }
    described(operation, &method.parent_file(), method.path())
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn comment(file: &FileDescriptor, path: &[i32]) -> Option<String> {
    let mut places = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let lines = places.find(|place| place.path == path)?.leading_comments.as_ref()?;
    Some(Vec::from_iter(lines.split_whitespace()).join(" "))
}

fn described(mut schema: Value, file: &FileDescriptor, path: &[i32]) -> Value {
    if let Some(comment) = comment(file, path) {
        schema["description"] = comment.into();
    }
    schema
}

fn holds(outer: &MessageDescriptor, wanted: &MessageDescriptor) -> bool {
    outer == wanted
        || outer.fields().any(|field| field.kind().as_message().is_some_and(|inner| holds(inner, wanted)))
}

/// An answer has every field that has a default. A request needs those whose comments say so.
fn required(message: &MessageDescriptor) -> Vec<String> {
    let is_sent = super::methods().iter().any(|method| holds(&method.input(), message));
    let is_required = |field: &FieldDescriptor| {
        if !is_sent {
            return !field.supports_presence();
        }
        let comment = comment(&field.parent_file(), field.path()).unwrap_or_default();
        let is_the_only_key = field.name() == "publish_transaction_id"
            && field.containing_oneof().is_none()
            && message.get_field_by_name("names").is_none();
        is_the_only_key || (comment.starts_with("Required") && !comment.starts_with("Required, except"))
    };
    message.fields().filter(is_required).map(|field| field.json_name().to_owned()).collect()
}

fn message(message: &MessageDescriptor, schemas: &mut Schemas) -> Value {
    let name = match message.full_name() {
        "google.protobuf.Timestamp" => return json!({ "type": "string", "format": "date-time" }),
        "google.protobuf.Duration" => {
            return json!({ "type": "string", "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$" });
        }
        name => name.trim_start_matches("pubtx.v1."),
    };
    if !schemas.contains_key(name) {
        schemas.insert(name.to_owned(), Value::Null);
        let members: Schemas = message
            .fields()
            .map(|one| {
                (one.json_name().to_owned(), described(field(&one, schemas), &one.parent_file(), one.path()))
            })
            .collect();
        let mut schema = json!({ "type": "object", "properties": members });
        if let required @ [_, ..] = &required(message)[..] {
            schema["required"] = required.into();
        }
        schemas.insert(name.to_owned(), described(schema, &message.parent_file(), message.path()));
    }
    reference(name)
}

fn field(field: &FieldDescriptor, schemas: &mut Schemas) -> Value {
    let one = match field.kind() {
        // Any JSON, or its text.
        _ if field.full_name() == "pubtx.v1.PublishRequest.payload" => json!({}),
        Kind::Message(entry) if field.is_map() => {
            return json!({ "type": "object", "additionalProperties": self::field(&entry.map_entry_value_field(), schemas) });
        }
        Kind::Message(inner) => message(&inner, schemas),
        Kind::Enum(choices) => {
            let (name, values) = (
                choices.full_name().trim_start_matches("pubtx.v1."),
                Vec::from_iter(choices.values().map(|value| value.name().to_owned())),
            );
            schemas.insert(
                name.to_owned(),
                described(
                    json!({ "type": "string", "enum": values }),
                    &choices.parent_file(),
                    choices.path(),
                ),
            );
            reference(name)
        }
        Kind::Bool => json!({ "type": "boolean" }),
        Kind::String => json!({ "type": "string" }),
        Kind::Bytes => json!({ "type": "string", "contentEncoding": "base64" }),
        Kind::Double | Kind::Float => json!({ "type": "number" }),
        Kind::Int32 | Kind::Uint32 | Kind::Sint32 | Kind::Fixed32 | Kind::Sfixed32 => {
            json!({ "type": "integer", "format": "int32" })
        }
        Kind::Int64 | Kind::Uint64 | Kind::Sint64 | Kind::Fixed64 | Kind::Sfixed64 => {
            json!({ "type": "string", "format": "int64" })
        }
    };
    if field.is_list() { json!({ "type": "array", "items": one }) } else { one }
}
