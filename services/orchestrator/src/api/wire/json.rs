//! The API's methods, and its messages in the protobuf JSON mapping.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use pubtx_contract::{Json, JsonError};
use tonic::Status;

use super::errors::{malformed, too_large, too_many_steps};

pub(crate) static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(pubtx_proto::DESCRIPTORS).unwrap_or_default());

/// By path, such as `/pubtx.v1.PublishService/Publish`.
static METHODS: LazyLock<HashMap<String, MethodDescriptor>> =
    LazyLock::new(|| methods().into_iter().map(|method| (path_of(&method), method)).collect());

/// Those that pubtx serves.
pub(crate) fn methods() -> Vec<MethodDescriptor> {
    let names = ["pubtx.v1.PublishService", "pubtx.v1.OperatorService", "pubtx.v1.AccountService"];
    let services = names.into_iter().filter_map(|name| API.get_service_by_name(name));
    services.flat_map(|service| Vec::from_iter(service.methods())).collect()
}

pub(crate) fn path_of(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

pub(crate) fn method_at(path: &str) -> Option<&'static MethodDescriptor> {
    METHODS.get(path)
}

/// With every field that has a default, so that `"nothingPublished": false` can be read and not just inferred.
pub(crate) fn of(type_name: &str, encoded: &[u8]) -> Option<serde_json::Value> {
    let message = DynamicMessage::decode(API.get_message_by_name(type_name)?, encoded).ok()?;
    message
        .serialize_with_options(
            serde_json::value::Serializer,
            &SerializeOptions::new().skip_default_fields(false),
        )
        .ok()
}

/// From JSON to the binary form.
pub(crate) fn encode(message: MessageDescriptor, body: &[u8]) -> Result<Vec<u8>, Status> {
    let text = str::from_utf8(body).map_err(|_| malformed("is not UTF-8"))?;
    let text = if text.trim().is_empty() { "{}" } else { text };
    // A payload may be given as JSON, and is then made the text that the field holds, digit for digit.
    let depth = match message.name() {
        "PublishRequest" => Some(1),
        "BatchPublishRequest" => Some(3),
        "ApplyPlanRequest" => Some(4),
        _ => None,
    };
    let json = Json::parse_request(text, depth, pubtx_proto::MAX_ENTRIES).map_err(|error| match error {
        JsonError::TooMany => too_large(),
        error => malformed(error),
    })?;
    for list in ["requests", "steps"].into_iter().filter(|_| depth > Some(1)) {
        if matches!(json.at(&Json::pointer_to(list)), Some(Json::Array(all)) if all.len() > pubtx_proto::MAX_BATCH_REQUESTS)
        {
            return Err(too_many_steps(list));
        }
    }
    // A parser's position would be one in the canonical text, not in the caller's, and a value has none.
    let value: serde_json::Value =
        serde_json::from_str(&json.canonical()).map_err(|_| malformed("has a number that fits no field"))?;
    let (name, mut track) = (message.name().to_owned(), serde_path_to_error::Track::new());
    let decoded =
        DynamicMessage::deserialize(message, serde_path_to_error::Deserializer::new(value, &mut track));
    let unfit = |problem: serde_json::Error| {
        let path = track.path();
        let place = if path.iter().next().is_some() { format!("{path}: ") } else { String::new() };
        malformed(format!("is no {name}: {place}{problem}"))
    };
    Ok(decoded.map_err(unfit)?.encode_to_vec())
}
