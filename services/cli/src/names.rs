//! A command takes an intent id wherever it takes a transaction's.

use anyhow::Context;
use pubtx_client::Client;
use pubtx_engine::TxId;
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;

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

async fn get(client: &Client, key: Key) -> Result<Option<pb::Transaction>, tonic::Status> {
    match client.publish_service().get_transaction(pb::GetTransactionRequest { key: Some(key) }).await {
        // An id that is too long was never recorded either.
        Err(status) if matches!(status.code(), tonic::Code::NotFound | tonic::Code::InvalidArgument) => {
            Ok(None)
        }
        found => Ok(found?.into_inner().transaction),
    }
}

/// The caller's intent of this id, or its latest revision.
pub async fn own(client: &Client, intent_id: &str) -> Result<Option<pb::Transaction>, tonic::Status> {
    get(client, Key::PublishIntentId(intent_id.to_owned())).await
}

/// One of the caller's own, by its intent id or its transaction id.
pub async fn subject(client: &Client, name: &str) -> anyhow::Result<pb::Transaction> {
    if let Some(own) = own(client, name).await? {
        return Ok(own);
    }
    let found = get(client, Key::PublishTransactionId(name.to_owned())).await?;
    let found = found.with_context(|| format!("you have no intent or transaction {name:?}"))?;
    // An operator can get another caller's transaction. A change names only the intent id, and so would hit the
    // operator's own intent of that id.
    match own(client, &found.publish_intent_id).await? {
        Some(own) if own.publish_transaction_id == found.publish_transaction_id => Ok(own),
        Some(own) if own.caller == found.caller => {
            anyhow::bail!("{} has taken the place of {name}", own.publish_intent_id)
        }
        _ => anyhow::bail!("{name} is {}'s, and only its own caller can change it", found.caller),
    }
}

/// Whether it has the form of a transaction's id, and the ledger has no such transaction.
pub async fn is_forgotten(client: &Client, id: &str) -> Result<bool, tonic::Status> {
    Ok(id.parse::<TxId>().is_ok() && get(client, Key::PublishTransactionId(id.to_owned())).await?.is_none())
}
