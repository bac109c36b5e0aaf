//! The config's `[outboxes]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_config::FileError;
use pubtx_ledger::Location;

use super::{Source, file};
use crate::callers::{Caller, Callers};

const NOT_POSTGRES: &str = "must be like \"postgres://user@host/database\"";

pub(crate) struct OutboxConfig {
    pub location: Location,
    pub caller: Arc<Caller>,
}

pub(super) fn load(
    source: &Source<'_>,
    written: BTreeMap<String, file::Outbox>,
    callers: &Callers,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<String, OutboxConfig>, FileError> {
    let mut outboxes = BTreeMap::new();
    // They are a server's work, and a single command need not have their secrets.
    for (name, outbox) in written.into_iter().filter(|_| !source.is_for_one_command) {
        let keys = |key| ["outboxes", &name, key];
        source.name(&keys("")[..2], &name)?;
        let is_other = outbox.url.as_str().is_some_and(|url| !url.trim().starts_with("postgres"));
        source.require(!is_other, &keys("url"), NOT_POSTGRES)?;
        let location = source.database(&keys("url"), outbox.url, warnings)?;
        source.require(location.postgres_place().is_some(), &keys("url"), NOT_POSTGRES)?;
        let is_alone = outboxes
            .values()
            .all(|other: &OutboxConfig| other.location.postgres_place() != location.postgres_place());
        source.require(
            is_alone,
            &keys("url"),
            "is that of another outbox, and each row would go out twice",
        )?;
        let caller = outbox.caller.map_or_else(|| callers.local(), |name| callers.named(&name).cloned());
        let caller =
            caller.ok_or_else(|| source.file.error_at(&keys("caller"), "must name one of the [callers]"))?;
        outboxes.insert(name, OutboxConfig { location, caller });
    }
    Ok(outboxes)
}
