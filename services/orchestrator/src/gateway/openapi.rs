//! The gateway's OpenAPI description, made from the .proto files and their comments.

use std::collections::BTreeMap;

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};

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
        "reason": text,
        "message": text,
        "metadata": { "type": "object", "additionalProperties": text },
    });
    json!({ "type": "object", "required": ["error"], "properties": { "error": { "type": "object", "properties": members } } })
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
        operation["requestBody"] = json!({ "content": { "application/octet-stream": {} } });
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

fn described(mut schema: Value, file: &FileDescriptor, path: &[i32]) -> Value {
    let mut places = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    if let Some(comment) =
        places.find(|place| place.path == path).and_then(|place| place.leading_comments.as_ref())
    {
        schema["description"] = Vec::from_iter(comment.split_whitespace()).join(" ").into();
    }
    schema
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
        schemas.insert(
            name.to_owned(),
            described(
                json!({ "type": "object", "properties": members }),
                &message.parent_file(),
                message.path(),
            ),
        );
    }
    reference(name)
}

fn field(field: &FieldDescriptor, schemas: &mut Schemas) -> Value {
    let one = match field.kind() {
        _ if field.full_name() == "pubtx.v1.PublishRequest.payload" => {
            json!({ "type": ["object", "array", "string"] })
        }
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
