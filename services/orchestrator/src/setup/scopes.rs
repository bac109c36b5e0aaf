//! Refuses a config under which a caller would publish everything again.

use pubtx_engine::Unavailable;
use pubtx_ledger::Ledger;
use pubtx_machine::LOCAL_SCOPE;

use crate::config::Config;

/// Why the config is refused, if it is.
pub(crate) async fn problem(config: &Config, ledger: &Ledger) -> Result<Option<String>, Unavailable> {
    let (known, publishers) = (ledger.known_scopes().await?, config.callers.publishers());
    Ok(known.left_by(&publishers).map(|(caller, earlier)| {
        let name = caller.name;
        if config.callers.local().is_some() {
            return format!(
                "the config has no callers, and the ledger's intents are those of {earlier:?}, so they would be \
                 published again; add that caller, or another with intent_scope = {earlier:?}"
            );
        }
        let history = match earlier {
            LOCAL_SCOPE => "the ledger has intents from a config with no callers".to_owned(),
            _ => format!("the ledger has intents under {earlier:?} that may be this caller's"),
        };
        format!(
            "{history}, and the caller {name:?} would publish them again. Under [callers.{name}], set \
             intent_scope = {earlier:?} to keep them, or intent_scope = {name:?} if it is a new caller"
        )
    }))
}

/// Records the scope of each token, for the configs to come.
pub(crate) async fn remember(config: &Config, ledger: &Ledger) -> Result<(), Unavailable> {
    let known = ledger.token_scopes().await?;
    for caller in config.callers.publishers() {
        for token in
            caller.tokens.iter().filter(|token| known.get(token).is_none_or(|scope| scope != caller.scope))
        {
            ledger.meet_token(*token, caller.scope).await?;
        }
    }
    Ok(())
}
