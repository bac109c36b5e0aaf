//! What each tool does, through the public API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pubtx_client::{Client, Error, Outcome, error_reason};
use pubtx_contract::{Json, sha256_label};
use pubtx_proto::get_transaction_request::Key;
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, Transaction};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Item};
use super::chain::{self, CALL_LABEL, Chain, Link, TARGET_LABEL, Verdict};
use super::tools::{self, MAX_PAYLOADS};
use crate::files;
use crate::output::now;

const WAIT: Duration = Duration::from_secs(15);
const SHOWN: usize = 5;
/// Each round that is lost means that another call was recorded.
const ROUNDS: usize = 8;

#[derive(Clone)]
pub struct Agent {
    pub client: Client,
    /// With every link resolved.
    pub folder: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Create {
    account: Option<String>,
    #[serde(default)]
    params: BTreeMap<String, Value>,
    payload: Option<Value>,
    payloads: Option<Vec<Value>>,
    #[serde(default)]
    files: BTreeMap<String, PathBuf>,
    previous: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ByReceipt {
    receipt: String,
    payload: Option<Value>,
}

/// One tool call.
struct Call<'a> {
    client: &'a Client,
    caller: String,
    began: Instant,
}

fn hash(parts: Value) -> String {
    sha256_label(parts.to_string().as_bytes()).chars().skip("sha256:".len()).take(32).collect()
}

fn has_rounded_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|number| number.abs() >= 1e15)
        }
        Value::Array(all) => all.iter().any(has_rounded_number),
        Value::Object(all) => all.values().any(has_rounded_number),
        _ => false,
    }
}

/// Models often give an object as its JSON text.
fn canonical(payload: &Value) -> anyhow::Result<String> {
    ensure!(
        !has_rounded_number(payload),
        "the payload has a number that is too long to arrive whole; give the payload as JSON text"
    );
    let text = payload.as_str().map_or_else(|| payload.to_string(), str::to_owned);
    Ok(Json::parse(&text).map_err(|error| anyhow::anyhow!("the payload {error}"))?.canonical())
}

fn transactions(outcomes: Vec<Outcome>) -> Link {
    outcomes.iter().map(|outcome| outcome.transaction().clone()).collect()
}

impl Agent {
    /// Without the operations that need a file, unless there is a folder.
    pub async fn catalogue(&self) -> Result<pb::ListOperationsResponse, Error> {
        let list =
            || async { self.client.publish_service().list_operations(pb::ListOperationsRequest {}).await };
        let mut catalogue = self.client.patiently(WAIT, list).await?.into_inner();
        catalogue.operations.retain(|operation| operation.files.is_empty() || self.folder.is_some());
        Ok(catalogue)
    }

    pub async fn call(&self, tool: &str, mut arguments: JsonObject) -> anyhow::Result<Answer> {
        let began = Instant::now();
        let pb::ListOperationsResponse { caller, operations } = self.catalogue().await?;
        let call = Call { client: &self.client, caller, began };
        arguments.retain(|_, value| !value.is_null() && *value != "");
        let named = Vec::from_iter(operations.iter().filter(|operation| tools::name_of(operation) == tool));
        if let [operation] = named[..] {
            return self.create(&call, operation, serde_json::from_value(arguments.into())?).await;
        }
        ensure!(named.is_empty(), "two operations have this name; the config has to rename a provider");
        ensure!([tools::STATUS, tools::AMEND, tools::WITHDRAW].contains(&tool), "there is no tool {tool:?}");
        let ByReceipt { receipt, payload } = serde_json::from_value(arguments.into())?;
        let named = call.get(Key::PublishTransactionId(receipt.trim().to_owned())).await?;
        match (tool, payload) {
            (tools::STATUS, None) => call.status(named).await,
            (tools::AMEND, Some(payload)) => {
                call.amend(call.subject(named).await?, canonical(&payload)?).await
            }
            (tools::WITHDRAW, None) => {
                let change = Some(Change::Withdraws(call.subject(named).await?.publish_intent_id));
                let outcome = self
                    .client
                    .publish(pb::PublishRequest { change, ..Default::default() }, call.left())
                    .await?;
                Ok(Answer::of(&transactions(vec![outcome])))
            }
            _ => bail!("`payload` goes with {}, and only with it", tools::AMEND),
        }
    }

    fn path_of(&self, written: &Path) -> anyhow::Result<PathBuf> {
        let folder = self.folder.as_ref().context("you were given no folder of files")?;
        let real = folder
            .join(written)
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(folder) && real.is_file());
        real.with_context(|| format!("{written:?} is no file in {}", folder.display()))
    }

    async fn create(
        &self,
        call: &Call<'_>,
        operation: &pb::Operation,
        arguments: Create,
    ) -> anyhow::Result<Answer> {
        let payloads = match (arguments.payload, arguments.payloads.filter(|all| !all.is_empty())) {
            (Some(one), None) => vec![one],
            (None, Some(several)) if several.len() <= MAX_PAYLOADS => several,
            (None, None) if !arguments.files.is_empty() => vec![json!({})],
            _ => bail!("give either `payload`, or up to {MAX_PAYLOADS} `payloads`"),
        };
        let payloads: Vec<String> = payloads.iter().map(canonical).collect::<Result<_, _>>()?;
        let account =
            arguments.account.as_ref().or(tools::only_account(operation)).context("give an `account`")?;
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut request = pb::PublishRequest {
            provider: operation.provider.clone(),
            target_account: account.clone(),
            operation: operation.operation.clone(),
            params: arguments.params.into_iter().map(|(name, value)| (name, text(value))).collect(),
            ..Default::default()
        };
        let mut paths = BTreeMap::new();
        for (name, written) in arguments.files {
            let path = paths.entry(name.clone()).or_insert(self.path_of(&written)?).clone();
            request.files.insert(name, tokio::task::spawn_blocking(move || files::describe(&path)).await??);
        }

        // Many providers take Acme and acme for one place, and a receipt that was not needed does no harm.
        let place =
            Vec::from_iter(request.params.iter().map(|(name, value)| (name, value.trim().to_lowercase())));
        let target = hash(json!([request.provider, account, request.operation, place]));
        let previous = arguments.previous.as_deref().map(str::trim);
        let digests =
            Vec::from_iter(request.files.iter().map(|(name, file)| (name, &file.name, &file.digest)));
        let content = hash(json!([previous, request.params, payloads, digests]));
        request.labels = [(TARGET_LABEL.into(), target.clone()), (CALL_LABEL.into(), content.clone())].into();
        for _ in 0..ROUNDS {
            let chain = call.chain(&target).await?;
            if let Some(link) = chain.recorded_as(&content, now()) {
                return call.follow(link).await;
            }
            if let Verdict::Show(newest) = chain.judge(previous, now()) {
                return call.show(&chain, newest).await;
            }
            for (name, path) in std::mem::take(&mut paths) {
                request.files.insert(name, self.client.upload(path).await?);
            }
            if let Some(answer) = call.append(&chain, &request, &payloads).await? {
                return Ok(answer);
            }
        }
        bail!("other calls at this place kept getting ahead of it")
    }
}

impl Call<'_> {
    fn left(&self) -> Duration {
        WAIT.saturating_sub(self.began.elapsed())
    }

    async fn get(&self, key: Key) -> anyhow::Result<Transaction> {
        let request = pb::GetTransactionRequest { key: Some(key) };
        let get = || async { self.client.publish_service().get_transaction(request.clone()).await };
        self.client.patiently(self.left(), get).await?.into_inner().transaction.context("the answer is empty")
    }

    /// The create that a receipt stands for, which must be this caller's own.
    async fn subject(&self, named: Transaction) -> anyhow::Result<Transaction> {
        let own = self.get(Key::PublishIntentId(named.publish_intent_id)).await?;
        ensure!(
            own.publish_transaction_id == named.publish_transaction_id,
            "that receipt is another caller's"
        );
        match own.subject() {
            Some(subject) => self.get(Key::PublishIntentId(subject.to_owned())).await,
            None => Ok(own),
        }
    }

    async fn chain(&self, target: &str) -> anyhow::Result<Chain> {
        let labels = [(TARGET_LABEL.into(), target.to_owned())].into();
        let filter =
            Some(pb::TransactionFilter { labels, caller: self.caller.clone(), ..Default::default() });
        let (mut request, mut listed) =
            (pb::ListTransactionsRequest { filter, page_size: 200, ..Default::default() }, Vec::new());
        loop {
            let list = || async { self.client.publish_service().list_transactions(request.clone()).await };
            let page = self.client.patiently(self.left(), list).await?.into_inner();
            ensure!(
                page.unreadable_transaction_ids.is_empty(),
                "the ledger's record of this place is damaged"
            );
            listed.extend(page.transactions);
            let chain = Chain::new(target, &listed);
            if page.next_page_token.is_empty() || !chain.may_go_on(now()) {
                return Ok(chain);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// `None` if another call has followed the chain's newest first.
    async fn append(
        &self,
        chain: &Chain,
        shared: &pb::PublishRequest,
        payloads: &[String],
    ) -> anyhow::Result<Option<Answer>> {
        let ids = chain.next_ids(payloads.len());
        let requests = Vec::from_iter(ids.iter().zip(payloads).enumerate().map(|(place, (id, payload))| {
            pb::PublishRequest {
                publish_intent_id: id.clone(),
                payload: payload.clone(),
                after: ids[..place].last().cloned().into_iter().collect(),
                ..shared.clone()
            }
        }));
        match self.client.publish_batch(&requests, self.left()).await {
            Err(Error::Refused(status)) if error_reason(&status).as_deref() == Some("DUPLICATE_BLOCKED") => {
                Ok(None)
            }
            outcomes => Ok(Some(Answer::of(&transactions(outcomes?)))),
        }
    }

    async fn follow(&self, link: &Link) -> anyhow::Result<Answer> {
        let outcomes = link.iter().cloned().map(Outcome::from).collect();
        Ok(Answer::of(&transactions(
            self.client.follow_recorded(outcomes, self.left(), |_| ()).await?.outcomes,
        )))
    }

    async fn show(&self, chain: &Chain, newest: Option<&Link>) -> anyhow::Result<Answer> {
        let mut items = Vec::new();
        let from_newest = chain.links.iter().skip_while(|link| Some(*link) != newest);
        for one in from_newest.flat_map(|link| link.iter().rev()).take(SHOWN.max(newest.map_or(0, Vec::len)))
        {
            let request =
                pb::GetEvidenceRequest { publish_transaction_id: one.publish_transaction_id.clone() };
            let get = || async { self.client.publish_service().get_evidence(request.clone()).await };
            items.push(Item::new(one, &self.client.patiently(self.left(), get).await?.into_inner().payload));
        }
        Ok(Answer::unseen(newest, items))
    }

    /// The receipt of a call with several payloads stands for all of them.
    async fn status(&self, named: Transaction) -> anyhow::Result<Answer> {
        if let Some(target) = named.labels.get(TARGET_LABEL).filter(|_| !named.after.is_empty())
            && let Some(link) = self
                .chain(target)
                .await?
                .links
                .iter()
                .find(|link| chain::receipt(link) == named.publish_transaction_id)
        {
            return self.follow(link).await;
        }
        self.follow(&vec![named]).await
    }

    /// A finished amendment is recorded anew, since another may have come after it. That sends nothing if it is done.
    async fn amend(&self, subject: Transaction, payload: String) -> anyhow::Result<Answer> {
        let (target, content) = (hash(json!([subject.publish_transaction_id])), hash(json!([payload])));
        let request = pb::PublishRequest {
            change: Some(Change::Amends(subject.publish_intent_id)),
            labels: [(TARGET_LABEL.into(), target.clone()), (CALL_LABEL.into(), content.clone())].into(),
            ..Default::default()
        };
        let is_under_way = |one: &Transaction| {
            one.phase() != pb::Phase::Final && one.labels.get(CALL_LABEL) == Some(&content)
        };
        for _ in 0..ROUNDS {
            let chain = self.chain(&target).await?;
            if let Some(link) = chain.links.first().filter(|link| link.iter().any(is_under_way)) {
                return self.follow(link).await;
            }
            if let Some(answer) = self.append(&chain, &request, std::slice::from_ref(&payload)).await? {
                return Ok(answer);
            }
        }
        bail!("other amendments kept getting ahead of it")
    }
}
