//! Values that pubtx works out for a payload that lacks them. They are none of the caller's content, so they are no
//! part of the intent's identity, and the read-back passes over them.

use std::borrow::Cow;

use pubtx_contract::{Call, Json, Miss};

use crate::profile::{DefaultValue, Operation};
use crate::requester::Requester;

impl Requester {
    pub async fn add_defaults(&self, payload: &mut Json, call: &dyn Call) -> Result<(), Miss> {
        for (pointer, default) in &self.operation.create.defaults {
            let value = match default {
                _ if payload.at(pointer).is_some() => continue,
                DefaultValue::Time => {
                    let time = jiff::Timestamp::from_millisecond(call.first_attempt_at().as_millis());
                    Json::String(format!("{:.3}", time.unwrap_or_default()))
                }
                DefaultValue::Facets(text) => {
                    let text = payload.at(text).and_then(Json::scalar).unwrap_or_default();
                    match self.facets_in(text, call).await? {
                        facets if facets.is_empty() => continue,
                        facets => Json::Array(facets),
                    }
                }
            };
            *payload.slot(pointer).ok_or_else(|| Miss::new("the payload has no place for a default"))? =
                value;
        }
        Ok(())
    }
}

/// What was `read`, without the defaults that were added to the value `sent` at `place`.
pub(crate) fn without<'a>(
    operation: &Operation,
    (place, sent): (&str, &Json),
    read: &'a Json,
) -> Cow<'a, Json> {
    let mut read = Cow::Borrowed(read);
    let within = operation.create.defaults.keys().filter_map(|pointer| pointer.strip_prefix(place));
    for pointer in within.filter(|pointer| pointer.starts_with('/') && sent.at(pointer).is_none()) {
        let mut removal = Json::Null;
        if read.at(pointer).is_some() && removal.slot(pointer).is_some() {
            read.to_mut().merge(&removal);
        }
    }
    read
}
