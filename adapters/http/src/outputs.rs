//! What a profile names of a resource, for its callers and for later intents.

use pubtx_contract::{Json, MAX_OUTPUT_BYTES, Outputs};

use crate::profile::{Operation, Output};
use crate::scrubber::Scrubber;
use crate::template::Values;

/// One that is missing, null or too long is left out. So is one that shows a secret, as outputs are kept for good.
/// `values.read` is the resource.
pub(crate) fn outputs(operation: &Operation, values: &Values<'_>, scrubber: &Scrubber) -> Outputs {
    let found = operation.outputs.iter().filter_map(|(name, output)| {
        let value = &match output {
            Output::At(pointer) => values.read.at(pointer).filter(|value| **value != Json::Null)?.clone(),
            Output::Url(template) => Json::String(template.url(values).ok()?),
        };
        let json = value.canonical();
        let shown = if let Json::String(text) = value { text } else { &json };
        (shown.len() <= MAX_OUTPUT_BYTES && !scrubber.finds(shown)).then(|| (name.clone(), json))
    });
    found.collect()
}
