//! The API's methods, and its messages in the protobuf JSON mapping.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use pubtx_contract::Json;
use tonic::Status;

use super::errors::malformed;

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
    let mut json =
        Json::parse_response(if text.trim().is_empty() { "{}" } else { text }).map_err(malformed)?;
    // A payload may be given as JSON, and is then made the text that the field holds, digit for digit.
    let each = |list: &str, within: &str| {
        let count = if let Some(Json::Array(all)) = json.at(list) { all.len() } else { 0 };
        (0..count).map(|place| format!("{list}/{place}{within}/payload")).collect()
    };
    let places = match message.name() {
        "PublishRequest" => vec!["/payload".to_owned()],
        "BatchPublishRequest" => each("/requests", ""),
        "ApplyPlanRequest" => each("/steps", "/request"),
        _ => Vec::new(),
    };
    for place in places {
        if let Some(text) = json
            .at(&place)
            .filter(|payload| !matches!(payload, Json::String(_) | Json::Null))
            .map(Json::canonical)
            && let Some(payload) = json.slot(&place)
        {
            *payload = Json::String(text.clone());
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
