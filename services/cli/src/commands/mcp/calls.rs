//! What each tool does, through the public API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pubtx_client::{Batch, Client, Error, Outcome, error_reason};
use pubtx_contract::{Json, Series, sha256_label};
use pubtx_proto::get_transaction_request::Key;
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, Transaction};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::answer::{Answer, Item};
use super::arguments::{ByReceipt, Create, canonical, param, parse};
use super::chain::{self, CALL_LABEL, Chain, LAST_ALONE, Link, TARGET_LABEL, Verdict, transactions};
use super::tools::{self, MAX_PAYLOADS};
use crate::output::now;
use crate::{files, names};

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

/// One tool call.
struct Call<'a> {
    client: &'a Client,
    caller: String,
    operations: &'a [pb::Operation],
    began: Instant,
}

fn hash(parts: Value) -> String {
    sha256_label(parts.to_string().as_bytes()).chars().skip("sha256:".len()).take(32).collect()
}

/// The server's refusal of a param does not say which values it would take.
fn with_allowed_values(
    error: anyhow::Error,
    operation: &pb::Operation,
    given: &BTreeMap<String, String>,
) -> anyhow::Error {
    let is_about_rights = matches!(
        error.downcast_ref(),
        Some(Error::Refused(status)) if error_reason(status).as_deref() == Some("OPERATION_NOT_PERMITTED")
    );
    if !is_about_rights {
        return error;
    }
    let mut cause = crate::explain(&error);
    for pb::operation::Param { name, allowed_values, .. } in &operation.params {
        if !allowed_values.is_empty() && !given.get(name).is_some_and(|value| allowed_values.contains(value))
        {
            cause += &format!("; params.{name} must be one of {allowed_values:?}");
        }
    }
    anyhow::Error::msg(cause)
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
        let call = Call { client: &self.client, caller, operations: &operations, began };
        arguments.retain(|_, value| !value.is_null() && *value != "");
        let named = Vec::from_iter(operations.iter().filter(|operation| tools::name_of(operation) == tool));
        if let [operation] = named[..] {
            return self.create(&call, operation, parse(arguments)?).await;
        }
        ensure!(named.is_empty(), "two operations have this name; the config has to rename a provider");
        ensure!([tools::STATUS, tools::AMEND, tools::WITHDRAW].contains(&tool), "there is no tool {tool:?}");
        let ByReceipt { receipt, payload } = parse(arguments)?;
        let named = call.named_by(receipt.trim()).await?;
        let answer = match (tool, payload, &named[..]) {
            (tools::STATUS, None, _) => call.status(&named).await,
            (tools::AMEND, Some(payload), [one]) => {
                call.amend(call.subject(one).await?, canonical(&payload)?).await
            }
            (tools::AMEND, Some(_), _) => {
                bail!("that receipt is of several payloads; pubtx_status gives each its own")
            }
            (tools::WITHDRAW, None, _) => call.withdraw(&named).await,
            _ => bail!("`payload` goes with {}, and only with it", tools::AMEND),
        };
        Ok(answer?.asked_by(receipt.trim()))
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

        let mut request = pb::PublishRequest {
            provider: operation.provider.clone(),
            target_account: account.clone(),
            operation: operation.operation.clone(),
            params: arguments.params.into_iter().map(param).collect::<Result<_, _>>()?,
            ..Default::default()
        };
        let mut paths = BTreeMap::new();
        for (name, written) in arguments.files {
            let path = paths.entry(name.clone()).or_insert(self.path_of(&written)?).clone();
            request.files.insert(name, tokio::task::spawn_blocking(move || files::describe(&path)).await??);
        }

        // Many providers take Acme and acme for one place, and a receipt that was not needed does no harm.
        let place = Vec::from_iter(
            request
                .params
                .iter()
                .map(|(name, value)| (name, value.trim().trim_start_matches('0').to_lowercase())),
        );
        let target = hash(json!([request.provider, account, request.operation, place]));
        let previous =
            arguments.previous.as_deref().map(|receipt| receipt.trim().trim_end_matches(LAST_ALONE));
        let digests =
            Vec::from_iter(request.files.iter().map(|(name, file)| (name, &file.name, &file.digest)));
        let content = hash(json!([previous, request.params, payloads, digests]));
        request.labels = [(TARGET_LABEL.into(), target.clone()), (CALL_LABEL.into(), content.clone())].into();
        for _ in 0..ROUNDS {
            let chain = call.chain(&target).await?;
            if let Some(link) = chain.recorded_as(&content, now()) {
                let (answer, newest) = (call.status(link).await?, chain.links.first());
                // What it says was not published, or is gone, may have been sent again since.
                let may_be_outdated = newest != Some(link)
                    && link.iter().any(|one| {
                        matches!(one.outcome(), pb::Outcome::NotPublished | pb::Outcome::Withdrawn)
                    });
                if may_be_outdated {
                    return Ok(answer.followed_by(call.show(&chain, newest, operation.can_amend).await?));
                }
                return Ok(answer);
            }
            if let Verdict::Show(newest) = chain.judge(previous, now()) {
                let shown = call.show(&chain, newest, operation.can_amend).await?;
                let is_forgotten = match previous {
                    Some(receipt) => names::is_forgotten(&self.client, receipt).await?,
                    None => false,
                };
                return Ok(if is_forgotten { shown.after_forgotten_receipt() } else { shown });
            }
            for (name, path) in std::mem::take(&mut paths) {
                request.files.insert(name, self.client.upload(path).await?);
            }
            let appended = call.append(&chain, &request, &payloads).await;
            if let Some(answer) =
                appended.map_err(|error| with_allowed_values(error, operation, &request.params))?
            {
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
    async fn subject(&self, named: &Transaction) -> anyhow::Result<Transaction> {
        let own = self.get(Key::PublishIntentId(named.publish_intent_id.clone())).await?;
        ensure!(
            own.publish_transaction_id == named.publish_transaction_id,
            "that receipt is another caller's"
        );
        match own.subject() {
            Some(subject) => self.get(Key::PublishIntentId(subject.to_owned())).await,
            None => Ok(own),
        }
    }

    /// The server would refuse it too, but name a field of its own API.
    fn require_change(
        &self,
        subject: &Transaction,
        is_offered: fn(&pb::Operation) -> bool,
        changed: &str,
    ) -> anyhow::Result<()> {
        let is_subjects =
            |one: &&pb::Operation| one.provider == subject.provider && one.operation == subject.operation;
        if let Some(operation) = self.operations.iter().find(is_subjects) {
            ensure!(is_offered(operation), "what {} creates cannot be {changed}", tools::name_of(operation));
        }
        Ok(())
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
        match self.client.follow(&requests, self.left(), |_| ()).await {
            Err(Error::Refused(status)) if error_reason(&status).as_deref() == Some("DUPLICATE_BLOCKED") => {
                Ok(None)
            }
            batch => Ok(Some(Answer::of_batch(batch?))),
        }
    }

    async fn follow(&self, link: &Link) -> anyhow::Result<Answer> {
        let outcomes = link.iter().cloned().map(Outcome::from).collect();
        Ok(Answer::of_batch(self.client.follow_recorded(outcomes, self.left(), |_| ()).await?))
    }

    /// A create stays published in the ledger until its withdrawal is confirmed, though it may be gone by then.
    async fn status(&self, link: &Link) -> anyhow::Result<Answer> {
        let answer = self.follow(link).await?;
        // A change stays published too, whatever has become of its resource.
        if let [change] = &link[..]
            && (!change.is_withdrawal() || change.outcome() == pb::Outcome::Published)
            && let Some(subject) = change.subject()
            && let Some(subject) = names::own(self.client, subject).await?
        {
            if subject.outcome() == pb::Outcome::Withdrawn {
                return Ok(Answer::of_removed(&vec![subject]));
            }
            if subject.is_disproved() {
                return Ok(Answer::of(&vec![subject]));
            }
        }
        for one in link.iter().filter(|one| one.outcome() == pb::Outcome::Published && one.change.is_none()) {
            for earlier in 0.. {
                let name = Series::Withdrawal.next(&one.publish_intent_id, earlier);
                match names::own(self.client, &name).await? {
                    Some(withdrawal) if withdrawal.phase() != pb::Phase::Final => {
                        return Ok(answer.while_withdrawing());
                    }
                    Some(_) => {}
                    None => break,
                }
            }
        }
        Ok(answer)
    }

    async fn show(&self, chain: &Chain, newest: Option<&Link>, can_amend: bool) -> anyhow::Result<Answer> {
        let mut items = Vec::new();
        let from_newest = chain.links.iter().skip_while(|link| Some(*link) != newest);
        for one in from_newest.flat_map(|link| link.iter().rev()).take(SHOWN.max(newest.map_or(0, Vec::len)))
        {
            let mut content = self.payload_of(one).await?;
            let amendments = self.chain(&hash(json!([one.publish_transaction_id]))).await?.links;
            for done in
                amendments.iter().rev().flatten().filter(|done| done.outcome() == pb::Outcome::Published)
            {
                if let Some((content, change)) = content.as_mut().zip(self.payload_of(done).await?) {
                    content.merge(&change);
                }
            }
            let is_last_of_several = |link: &Link| link.len() > 1 && link.last() == Some(one);
            let item = Item::new(one, content);
            items.push(if chain.links.iter().any(is_last_of_several) { item.alone() } else { item });
        }
        Ok(Answer::unseen(newest, items, can_amend))
    }

    /// `None` once retention has dropped it.
    async fn payload_of(&self, one: &Transaction) -> anyhow::Result<Option<Json>> {
        let request = pb::GetEvidenceRequest { publish_transaction_id: one.publish_transaction_id.clone() };
        let get = || async { self.client.publish_service().get_evidence(request.clone()).await };
        Ok(Json::parse(&self.client.patiently(self.left(), get).await?.into_inner().payload).ok())
    }

    /// The receipt of a call with several payloads stands for all of them.
    async fn named_by(&self, receipt: &str) -> anyhow::Result<Link> {
        let named =
            self.get(Key::PublishTransactionId(receipt.trim_end_matches(LAST_ALONE).to_owned())).await?;
        let Some(target) = named.labels.get(TARGET_LABEL).filter(|_| !named.after.is_empty()) else {
            return Ok(vec![named]);
        };
        let whole = self.chain(target).await?.links.into_iter().find(|link| chain::receipt(link) == receipt);
        Ok(whole.unwrap_or_else(|| vec![named]))
    }

    /// The last first, so that none goes out once the one before it is gone.
    async fn withdraw(&self, named: &Link) -> anyhow::Result<Answer> {
        let (mut subjects, mut withdrawals) = (Vec::new(), Vec::new());
        for one in named.iter().rev() {
            let subject = self.subject(one).await?;
            if subject.outcome() != pb::Outcome::NotPublished {
                self.require_change(&subject, |operation| operation.can_withdraw, "withdrawn")?;
                let change = Some(Change::Withdraws(subject.publish_intent_id.clone()));
                let request = pb::PublishRequest { change, ..Default::default() };
                match self.client.submit(request, self.left()).await {
                    Err(Error::Refused(status)) if !withdrawals.is_empty() => {
                        let cause = crate::explain(&status.into());
                        return Ok(Answer::of_some(&transactions(withdrawals), &cause));
                    }
                    submitted => withdrawals.push(submitted?),
                }
            }
            subjects.insert(0, subject);
        }
        let mut batch = Batch::default();
        if !withdrawals.is_empty() {
            batch = self.client.follow_recorded(withdrawals, self.left(), |_| ()).await?;
        }
        for subject in &mut subjects {
            *subject = self.get(Key::PublishTransactionId(subject.publish_transaction_id.clone())).await?;
        }
        let is_gone =
            |one: &Transaction| matches!(one.outcome(), pb::Outcome::Withdrawn | pb::Outcome::NotPublished);
        Ok(if subjects.iter().all(is_gone) {
            Answer::of_removed(&subjects)
        } else {
            Answer::of_remaining(&subjects, batch)
        })
    }

    /// A finished amendment is recorded anew, since another may have come after it. That sends nothing if it is done.
    async fn amend(&self, subject: Transaction, payload: String) -> anyhow::Result<Answer> {
        self.require_change(&subject, |operation| operation.can_amend, "amended")?;
        ensure!(!subject.is_disproved(), "it cannot be amended. {}", subject.summary);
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
