//! The API's methods, and its messages in the protobuf JSON mapping.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, SerializeOptions};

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
