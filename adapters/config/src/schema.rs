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

schema_of!(Date, {
    "title": "Date",
    "description": "Year, month and day, with or without quotes: `2030-01-31`. It means the start of that day in \
        UTC. The time of a TOML date-time is ignored.",
    "type": "string",
    "examples": ["2030-01-31"]
});
schema_of!(PerSecond, {
    "title": "Rate",
    "description": "A count above zero, a slash, and a unit or a duration: `\"10/s\"`, `\"0.5/s\"`, `\"300/5m\"`.",
    "type": "string",
    "pattern": "/",
    "examples": ["10/s", "300/5m"]
});
schema_of!(ByteCount, {
    "title": "Size",
    "description": "A size above zero: `\"500MiB\"`, `\"2 GB\"`, or a number of bytes.",
    "type": ["string", "integer"],
    "examples": ["500MiB"]
});
schema_of!(BytesPerSecond, { "type": ["string", "integer"], "examples": ["256KiB/s"] });
schema_of!(SecretSource, {
    "title": "Secret",
    "description": "Where to read a secret: `{ env = \"NAME\" }` or `{ file = \"path\" }`. The secret is one line of \
        text, PEM or a JSON object. Whitespace around it is dropped.",
    "type": "object",
    "properties": {
        "env": { "description": "A variable of the environment that pubtx started with.", "type": "string" },
        "file": {
            "description": "A file. It is read at start, at a reload, and on use if the last reading is over a \
                second old.",
            "type": "string"
        }
    },
    "additionalProperties": false,
    "minProperties": 1,
    "maxProperties": 1
});
