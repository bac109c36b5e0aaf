//! JSON Schemas of the values that are parsed by hand.

use crate::{ByteCount, BytesPerSecond, Date, PerSecond, SecretSource};

/// Gives a type this JSON Schema.
#[macro_export]
macro_rules! schema_of {
    ($type:ident, $schema:tt) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

schema_of!(Date, { "type": "string", "examples": ["2030-01-31"] });
schema_of!(PerSecond, { "type": "string", "pattern": "/", "examples": ["10/s", "300/5m"] });
schema_of!(ByteCount, { "type": ["string", "integer"], "examples": ["500MiB"] });
schema_of!(BytesPerSecond, { "type": ["string", "integer"], "examples": ["256KiB/s"] });
schema_of!(SecretSource, {
    "type": "object",
    "properties": { "env": { "type": "string" }, "file": { "type": "string" } },
    "additionalProperties": false,
    "minProperties": 1,
    "maxProperties": 1
});
