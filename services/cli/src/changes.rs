//! The changes that the command line makes up itself. Their ids follow from their subjects', so a command that is
//! run again repeats them.

use std::time::{Duration, Instant};

use anyhow::Context;
use pubtx_client::{Batch, Client, Error, Outcome};
use pubtx_proto as pb;
use pubtx_proto::duplicate_detection::Method;
use pubtx_proto::get_transaction_request::Key;

use crate::connection::SUBMIT_PATIENCE;
use crate::destination::Session;
use crate::output::{Exit, now, print_json, remark, safe, say};
use crate::show;
use crate::withdrawal_order::Order;

const WITHDRAWAL: &str = "withdrawal";

async fn get(client: &Client, key: Key) -> Result<Option<pb::Transaction>, tonic::Status> {
    match client.publish_service().get_transaction(pb::GetTransactionRequest { key: Some(key) }).await {
        // An id that is too long was never recorded either.
        Err(status) if matches!(status.code(), tonic::Code::NotFound | tonic::Code::InvalidArgument) => {
            Ok(None)
        }
        found => Ok(found?.into_inner().transaction),
    }
}

/// One of the caller's own intents.
pub async fn find(client: &Client, intent_id: &str) -> Result<Option<pb::Transaction>, tonic::Status> {
    get(client, Key::PublishIntentId(intent_id.to_owned())).await
}

/// By its intent id or its transaction id.
pub async fn subject(client: &Client, name: &str) -> anyhow::Result<pb::Transaction> {
    if let Some(own) = find(client, name).await? {
        return Ok(own);
    }
    let found = get(client, Key::PublishTransactionId(name.to_owned()))
        .await?
        .with_context(|| format!("you have no intent or transaction {name:?}"))?;
    // An operator can get another caller's transaction. A change names only the intent id, and so would hit the
    // operator's own intent of that id.
    let own = find(client, &found.publish_intent_id)
        .await?
        .filter(|own| own.publish_transaction_id == found.publish_transaction_id);
    own.with_context(|| format!("{name} is {}'s, and only its own caller can change it", found.caller))
}

pub fn numbered(intent_id: &str, word: &str, number: usize) -> String {
    format!("{intent_id}#{word}-{number}")
}

/// Those of `INTENT#WORD-1`, `-2` and so on that are recorded.
pub async fn series(
    client: &Client,
    intent_id: &str,
    word: &str,
) -> Result<Vec<pb::Transaction>, tonic::Status> {
    let mut found = Vec::new();
    while let Some(next) = find(client, &numbered(intent_id, word, found.len() + 1)).await? {
        found.push(next);
    }
    Ok(found)
}

/// The request for `SUBJECT#withdrawal-N`, and whether it is a repeat. It repeats the latest withdrawal, unless
/// that has ended unverified or is scheduled for later than this one; then it takes the next number.
pub async fn withdrawal(
    client: &Client,
    subject: &str,
    like: &pb::PublishRequest,
) -> Result<(pb::PublishRequest, bool), tonic::Status> {
    let earlier = series(client, subject, WITHDRAWAL).await?;
    let wanted = like.send_after_time.as_ref().map_or(0, pb::epoch_millis).max(now().as_millis());
    let is_in_time =
        |one: &pb::Transaction| one.send_after_time.is_none_or(|time| pb::epoch_millis(&time) <= wanted);
    let standing = earlier.last().filter(|last| {
        last.state() == pb::State::Verified || (last.phase() != pb::Phase::Final && is_in_time(last))
    });
    let request = pb::PublishRequest {
        publish_intent_id: numbered(subject, WITHDRAWAL, earlier.len() + usize::from(standing.is_none())),
        change: Some(pb::publish_request::Change::Withdraws(subject.to_owned())),
        after: standing.map_or(&like.after, |standing| &standing.after).clone(),
        ..like.clone()
    };
    Ok((request, standing.is_some()))
}

/// Cancels what is unfinished of `steps`, and withdraws the rest, each after those that waited for it. With no
/// `patience` it only shows the requests.
pub async fn withdraw_all(
    client: &Session<'_>,
    mut steps: Vec<pb::Transaction>,
    like: &pb::PublishRequest,
    patience: Option<Duration>,
    as_json: bool,
) -> anyhow::Result<Exit> {
    steps.retain(|step| !step.is_withdrawal());
    if let Some(patience) = patience {
        stop(client, &mut steps, patience).await?;
    }
    // `standing` has a code for each step that stays public, or may.
    let (mut requests, mut standing) = (Vec::<pb::PublishRequest>::new(), Vec::new());
    let mut order = Order::of(&steps);
    for step in steps.iter().rev() {
        if step.subject().is_some() || step.effect() == pb::Effect::None {
            order.place(step, None);
            continue;
        }
        let (mut request, is_repeat) = withdrawal(client, &step.publish_intent_id, like).await?;
        if step.outcome() == pb::Outcome::Withdrawn && !is_repeat {
            order.place(step, None);
            continue;
        }
        let cause = match client.preview(std::slice::from_ref(&request)).await {
            Err(Error::Refused(status))
                if pubtx_client::error_field(&status).is_some_and(|field| field.ends_with("withdraws")) =>
            {
                // Nobody sees an upload that nothing refers to any more.
                let method = step.duplicate_detection.as_ref().map(pb::DuplicateDetection::method);
                standing.extend((method != Some(Method::HarmlessRepeat)).then_some(Exit::Incomplete));
                "its operation has no withdrawal"
            }
            _ if !matches!(step.outcome(), pb::Outcome::Published | pb::Outcome::Withdrawn) => {
                standing.push(Exit::of(step));
                "it may be published, but is not confirmed; resolve it, and run this again"
            }
            previews => {
                previews?
                    .iter()
                    .filter(|_| patience.is_none())
                    .try_for_each(|preview| show::preview(preview, as_json))?;
                order.place(step, Some((&mut request, is_repeat)));
                requests.push(request);
                continue;
            }
        };
        order.place(step, None);
        remark!("{} stays: {cause}.", safe(&step.publish_intent_id));
    }
    let Some(patience) = patience else { return Ok(Exit::Done) };
    let mut recorded = Vec::new();
    for batch in requests.chunks(pb::MAX_BATCH_REQUESTS) {
        let outcomes = client.submit_batch(batch, SUBMIT_PATIENCE).await?;
        recorded.push(crate::renew::spent(client, outcomes).await);
    }
    let (withdrawals, blockers) = follow(client, recorded, patience, |_| {}).await?;
    if as_json {
        withdrawals.iter().try_for_each(|withdrawal| print_json("Transaction", withdrawal))?;
    } else {
        show::steps(&withdrawals)?;
        show::troubles(&withdrawals)?;
        show::troubles(&blockers)?;
        say!(
            "\n{} of {} withdrawn.",
            withdrawals.iter().filter(|one| Exit::of(one) == Exit::Done).count(),
            withdrawals.len() + standing.len()
        );
    }
    // A withdrawal that has failed leaves its subject public, which code 4 would deny.
    let of_withdrawal = |code: Exit| {
        if code == Exit::Failed { Exit::Incomplete } else { code.unless_under_way(!patience.is_zero()) }
    };
    Ok(Exit::combined(withdrawals.iter().chain(&blockers).map(Exit::of).map(of_withdrawal).chain(standing)))
}

/// Follows recorded batches, in order, until each is at rest or `patience` is spent. Gives their transactions, and the
/// held intents outside them that they wait for.
pub async fn follow(
    client: &Client,
    recorded: Vec<Vec<Outcome>>,
    patience: Duration,
    mut report: impl FnMut(&[Outcome]),
) -> Result<(Vec<pb::Transaction>, Vec<pb::Transaction>), Error> {
    let (began, mut transactions, mut blockers) = (Instant::now(), Vec::new(), Vec::<pb::Transaction>::new());
    for outcomes in recorded {
        report(&outcomes);
        let mut batch = Batch { outcomes, ..Batch::default() };
        if !patience.is_zero()
            && batch.outcomes.iter().any(|outcome| matches!(outcome, Outcome::Active(_) | Outcome::Held(_)))
        {
            batch = client
                .follow_recorded(batch.outcomes, patience.saturating_sub(began.elapsed()), &mut report)
                .await?;
        }
        transactions.extend(batch.outcomes.iter().map(|outcome| outcome.transaction().clone()));
        for held in batch.blockers {
            let is_known = |one: &pb::Transaction| one.publish_transaction_id == held.publish_transaction_id;
            if !transactions.iter().chain(&blockers).any(is_known) {
                blockers.push(held);
            }
        }
    }
    Ok((transactions, blockers))
}

/// Gives the transaction as it is after the cancel.
pub async fn cancel(client: &Client, one: &pb::Transaction) -> Result<pb::Transaction, tonic::Status> {
    let request = pb::CancelTransactionRequest {
        publish_transaction_id: one.publish_transaction_id.clone(),
        expected_version: 0,
    };
    let response = client.publish_service().cancel_transaction(request).await?;
    Ok(response.into_inner().transaction.unwrap_or_default())
}

/// Cancels the unfinished steps, and waits for those that were under way. The last is cancelled first, or an
/// earlier one that ends meanwhile could release it.
async fn stop(client: &Session<'_>, steps: &mut [pb::Transaction], patience: Duration) -> anyhow::Result<()> {
    for step in steps.iter_mut().rev().filter(|step| step.phase() != pb::Phase::Final) {
        *step = cancel(client, step).await?;
    }
    client.work().await?;
    let follow = async {
        for step in steps.iter_mut().filter(|step| step.phase() == pb::Phase::Active) {
            let request =
                pb::WatchTransactionRequest { publish_transaction_id: step.publish_transaction_id.clone() };
            let mut versions = client.publish_service().watch_transaction(request).await?.into_inner();
            while let Some(version) = versions.message().await?.and_then(|response| response.transaction) {
                *step = version;
            }
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(patience, follow).await.unwrap_or(Ok(()))
}
