//! The API's messages in the protobuf JSON mapping.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

pub(crate) static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(pubtx_proto::DESCRIPTORS).unwrap_or_default());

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
