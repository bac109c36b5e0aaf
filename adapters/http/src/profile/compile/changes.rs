//! Checks an operation's `amend` and `withdraw`. The profile format has them, and pubtx makes neither request.

use super::operation::rule;
use super::place::{Compiled, Place};
use crate::codec::Codec;
use crate::profile::operation::Bounds;
use crate::profile::written;
use crate::template::Variable;

/// Gives the names of those that it has.
pub(super) fn check(at: &Place<'_>, operation: &written::Operation) -> Compiled<Vec<&'static str>> {
    let tables = [("amend", &operation.amend), ("withdraw", &operation.withdraw)];
    let tables = tables.into_iter().filter_map(|(name, change)| Some((name, change.as_ref()?)));
    tables
        .map(|(name, change)| check_one(&at.key(name), change, name == "withdraw", operation).map(|()| name))
        .collect()
}

fn check_one(
    at: &Place<'_>,
    change: &written::Change,
    removes: bool,
    operation: &written::Operation,
) -> Compiled {
    at.require(operation.read_back.is_some(), "add a [read_back], which is what shows a change")?;
    let is_method =
        matches!(&*change.method, "POST" | "PUT" | "PATCH") || (removes && change.method == "DELETE");
    at.key("method")
        .require(is_method, "use \"POST\", \"PUT\" or \"PATCH\", or in a withdrawal \"DELETE\"")?;
    for (key, path) in [("path", Some(&change.path)), ("witness", change.witness.as_ref())] {
        let Some(path) = path else { continue };
        at.key(key).path(path)?;
        at.key(key).require(!path.variables().any(Variable::is_secret), "a secret belongs under [auth]")?;
    }
    let bounds = Bounds { timeout: change.timeout, settle: change.settle, ..Bounds::default() };
    bounds.check().map_err(|problem| at.error(problem))?;
    at.key("encoding").require(
        !matches!(change.encoding, Some(Codec::Raw | Codec::Multipart)),
        "a change carries no file",
    )?;
    for (index, written) in change.rules.iter().enumerate() {
        rule(&at.key("rules").key(index), written, operation)?;
    }
    for (index, gone) in change.gone.iter().enumerate() {
        at.key("gone").key(index).condition(gone)?;
    }
    let fits =
        if removes { !change.gone.is_empty() } else { change.gone.is_empty() && change.witness.is_none() };
    at.require(fits, "a withdrawal needs `gone`, and only it can have `gone` or `witness`")
}
