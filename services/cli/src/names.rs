//! A command takes an intent id wherever it takes a transaction's.

use pubtx_engine::TxId;
use pubtx_proto as pb;

use crate::destination::Session;

/// A name that nothing has is given back, for the server to refuse.
pub async fn transaction_id(client: &Session<'_>, name: &str) -> anyhow::Result<String> {
    let filter = pb::TransactionFilter {
        publish_intent_id: name.to_owned(),
        caller: client.acts_as.unwrap_or_default().to_owned(),
        ..Default::default()
    };
    let request = pb::ListTransactionsRequest { filter: Some(filter), ..Default::default() };
    // Otherwise a caller could have an operator act on its intent, by giving that another's transaction id as its name.
    if name.is_empty() || name.parse::<TxId>().is_ok() {
        return Ok(name.to_owned());
    }
    match &client.publish_service().list_transactions(request).await?.into_inner().transactions[..] {
        [] => Ok(name.to_owned()),
        [only] => Ok(only.publish_transaction_id.clone()),
        several => {
            let each = several.iter().map(|one| format!("{} of {}", one.publish_transaction_id, one.caller));
            anyhow::bail!(
                "several callers have an intent {name:?}; name one of {}",
                Vec::from_iter(each).join(", ")
            )
        }
    }
}
