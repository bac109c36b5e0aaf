//! A record as the wire contract shows it.

use pubtx_contract::{Change, ChangeKind, Check, Class, File, Input, Json, Method, Preview, Target};
use pubtx_engine::{Place, Record, Snapshot};
use pubtx_ledger::Finding;
use pubtx_machine::{Activity, Attempt, Hold, Outcome, Reason, Remedy, Schedule, Transaction, Viewer, Why};
use pubtx_proto as pb;
use pubtx_proto::duplicate_detection::Method as WireMethod;
use pubtx_words as words;

use crate::api::{Api, wire};
use crate::callers::Caller;

impl Api {
    pub(in crate::api) fn view(&self, record: &Record, viewer: Viewer) -> pb::Transaction {
        let (head, intent, transaction) = (&record.head, &record.head.intent, &record.transaction);
        let (terms, budget) = (transaction.terms(), transaction.budget());
        let owner = self
            .config()
            .providers
            .get(&intent.provider)
            .map(|provider| provider.owner.clone())
            .unwrap_or_default();
        let next_action = match record.place {
            Place::Leased(_) => Some(record.updated_at),
            Place::Queued { due, .. } => Some(due),
            Place::Resting if transaction.why() == Why::Active(Activity::Settling) => record.wake_time(),
            Place::Resting => {
                record.schedule().send_after.filter(|_| transaction.reason() == Reason::Scheduled)
            }
        };
        // An operator may have unbound the resource that was read.
        let reading =
            record.snapshot.as_deref().filter(|read| transaction.read_id() == Some(&read.resource_id));
        let verification_method = transaction.verified_by().or(reading.map(|read| &*read.method));
        let account = self.engine.account_of(intent);
        let holds = transaction.holds(self.engine.now());
        let mut shown = pb::Transaction {
            publish_transaction_id: record.id.to_string(),
            publish_intent_id: intent.intent_id.clone(),
            caller: head.caller.clone(),
            provider: intent.provider.clone(),
            target_account: intent.account.clone(),
            operation: intent.operation.clone(),
            params: intent.params.clone(),
            payload_hash: intent.payload_hash.clone(),
            approval_ref: head.approval_ref.clone(),
            labels: head.labels.clone(),
            state: transaction.state() as i32,
            phase: transaction.phase() as i32,
            reason: transaction.reason() as i32,
            effect: transaction.effect() as i32,
            summary: words::summary(transaction).to_owned(),
            next_step: words::next_step(transaction, holds.first(), &owner),
            explanation: words::explanation(
                record,
                reading,
                account.as_ref().map(|account| &*account.account_id),
                viewer,
            ),
            cancel_requested: transaction.cancel_requested(),
            outcome: record.outcome() as i32,
            holds: holds.iter().map(|one| hold(transaction, one)).collect(),
            nothing_published: record.outcome() == Outcome::NotPublished,
            owner,
            idempotency_support: terms.method == Method::ProviderKey,
            provider_exactly_once: transaction.provider_exactly_once(),
            duplicate_detection: Some(pb::DuplicateDetection {
                method: method(terms.method).into(),
                key: if matches!(terms.method, Method::None | Method::HarmlessRepeat) {
                    String::new()
                } else {
                    terms.key.clone()
                },
                limitations: words::limitations(terms.method).to_owned(),
            }),
            provenance_ref: terms.source.clone().unwrap_or_default(),
            evidence_expire_time: terms.expires_at.map(wire::timestamp),
            contract_version: format!("{:016x}", terms.version),
            execution_budget: Some(pb::ExecutionBudget {
                max_sends: budget.max_sends.cast_signed(),
                max_reads: budget.max_reads.cast_signed(),
                deadline: Some(pb::span(budget.deadline.as_millis())),
            }),
            attempts: transaction
                .numbered_attempts()
                .map(|(number, one)| attempt(one, number.cast_signed(), &intent.payload_hash, viewer))
                .collect(),
            reads_used: transaction.reads_used().cast_signed(),
            provider_resource_id: transaction.read_id().unwrap_or_default().to_owned(),
            duplicate_resource_ids: transaction.duplicates().to_vec(),
            verification_method: verification_method.unwrap_or_default().to_owned(),
            read_back_snapshot: reading.map(|read| snapshot(read, viewer)),
            create_time: Some(wire::timestamp(record.id.created_at())),
            update_time: Some(wire::timestamp(record.updated_at)),
            next_action_time: next_action.map(wire::timestamp),
            version: record.version,
            trace_id: head.trace.trace_id.clone(),
            outputs: transaction.outputs().map(|(name, json)| (name.clone(), output(json))).collect(),
            after: intent.after.iter().cloned().collect(),
            inputs: intent.inputs.iter().cloned().map(input).collect(),
            files: intent.files.iter().map(|(name, one)| (name.clone(), file(one.clone()))).collect(),
            change: intent.change.clone().map(|Change { kind, subject }| match kind {
                ChangeKind::Amend => pb::transaction::Change::Amends(subject),
                ChangeKind::Withdraw => pb::transaction::Change::Withdraws(subject),
            }),
            send_after_time: record.schedule().send_after.map(wire::timestamp),
            send_before_time: record
                .schedule()
                .send_before
                .filter(|_| record.schedule() != Schedule::LOOK_ONLY)
                .map(wire::timestamp),
            waits_for: transaction.blocker().unwrap_or_default().to_owned(),
            finding: String::new(),
        };
        if record.may_have_earlier_copy() {
            words::note_earlier_copy(&mut shown);
        }
        if let Some(found) = record.finding {
            words::note_finding(&mut shown, transaction.outcome() == Outcome::Withdrawn, found);
        }
        shown
    }

    pub(in crate::api) fn view_for(&self, caller: &Caller, record: &Record) -> pb::Transaction {
        self.view(record, caller.viewer_of(&record.head.intent))
    }

    /// Without the snapshot's body.
    pub(crate) fn view_in_brief(&self, caller: &Caller, record: &Record) -> pb::Transaction {
        let mut transaction = self.view_for(caller, record);
        if let Some(snapshot) = &mut transaction.read_back_snapshot {
            snapshot.body.clear();
        }
        transaction
    }
}

fn hold(transaction: &Transaction, hold: &Hold) -> pb::Hold {
    let remedy = |Remedy { action, from }: &Remedy| pb::Remedy {
        action: action.name().to_owned(),
        advice: words::advice(transaction, hold.cause, action).to_owned(),
        allowed_time: from.map(wire::timestamp),
    };
    let why = Why::Held(hold.cause);
    pb::Hold {
        kind: hold.cause.kind() as i32,
        reason: why.reason() as i32,
        cause: why.sentence().to_owned(),
        remedies: hold.remedies.iter().map(remedy).collect(),
    }
}

pub(super) fn output(json: &str) -> String {
    if let Ok(Json::String(text)) = Json::parse_response(json) { text } else { json.to_owned() }
}

fn input(Input { intent_id, output, target }: Input) -> pb::Input {
    let (target, placeholder) = match target {
        Target::Param(name) => (pb::input::Target::Param(name), String::new()),
        Target::Slot(pointer) => (pb::input::Target::Pointer(pointer), String::new()),
        Target::Placeholder { pointer, text } => (pb::input::Target::Pointer(pointer), text),
    };
    pb::Input { publish_intent_id: intent_id, output, target: Some(target), placeholder }
}

fn file(File { digest, name, media_type, size }: File) -> pb::File {
    pb::File { digest, name, media_type, size: Some(size.cast_signed()) }
}

fn method(method: Method) -> WireMethod {
    match method {
        Method::None => WireMethod::None,
        Method::ProviderKey => WireMethod::ProviderKey,
        Method::ReadBeforeRetry => WireMethod::ReadBeforeRetry,
        Method::HarmlessRepeat => WireMethod::HarmlessRepeat,
        Method::UniqueName => WireMethod::UniqueName,
    }
}

fn attempt(attempt: &Attempt, attempt_no: i32, payload_hash: &str, viewer: Viewer) -> pb::Attempt {
    let class = attempt.class().map_or(pb::RetryClass::Unspecified, |class| match class {
        Class::Accepted => pb::RetryClass::Accepted,
        Class::NotSent => pb::RetryClass::NotSent,
        Class::Throttled => pb::RetryClass::Throttled,
        Class::Rejected => pb::RetryClass::Rejected,
        Class::Unauthorized => pb::RetryClass::Unauthorized,
        Class::InFlight => pb::RetryClass::InFlight,
        Class::KeyConflict => pb::RetryClass::KeyConflict,
        Class::Exists => pb::RetryClass::Exists,
        Class::ReplayedError => pb::RetryClass::ReplayedError,
        Class::Unknown => pb::RetryClass::Unknown,
    });
    let outcome = attempt.outcome.as_ref();
    pb::Attempt {
        attempt_no,
        retry_class: class.into(),
        http_status: outcome.map_or(0, |outcome| outcome.status.into()),
        detail: outcome
            .and_then(|outcome| outcome.detail.of_attempt(outcome.status, viewer))
            .unwrap_or_default()
            .to_owned(),
        payload_hash: payload_hash.to_owned(),
        start_time: Some(wire::timestamp(attempt.start)),
        end_time: outcome.map(|outcome| wire::timestamp(outcome.end)),
    }
}

fn snapshot(snapshot: &Snapshot, viewer: Viewer) -> pb::ReadBackSnapshot {
    let content = |text: &String| if viewer == Viewer::SeesContent { text.clone() } else { String::new() };
    let check = |Check { subject, expected, observed, passed, .. }: &Check| pb::Check {
        subject: subject.clone(),
        expected: content(expected),
        observed: content(observed),
        passed: *passed,
    };
    pb::ReadBackSnapshot {
        read_time: Some(wire::timestamp(snapshot.read_at)),
        body: content(&snapshot.body),
        body_hash: snapshot.body_hash.clone(),
        checks: snapshot.checks.iter().map(check).collect(),
        truncated: snapshot.truncated,
        uncompared_fields: snapshot.uncompared.clone(),
    }
}

pub(in crate::api) fn check(Check { subject, expected, observed, passed, .. }: Check) -> pb::Check {
    pb::Check { subject, expected, observed, passed }
}

/// Without its transaction.
pub(in crate::api) fn finding(finding: Finding) -> pb::AuditResult {
    pb::AuditResult {
        verdict: finding.audited.verdict as i32,
        detail: finding.audited.detail,
        audit_time: Some(wire::timestamp(finding.at)),
        ..Default::default()
    }
}

pub(in crate::api) fn preview(Preview { method, url, headers, body }: Preview) -> pb::RequestPreview {
    pb::RequestPreview { method, url, headers: headers.into_iter().collect(), body }
}
