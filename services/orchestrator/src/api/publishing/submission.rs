//! From a PublishRequest to what the engine takes.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_contract::{
    Change, ChangeKind, File, ID_OUTPUT, Input, Intent, Json, Span, Target, Time, sha256_label, step_of,
};
use pubtx_engine::{Head, Submission, TraceLink};
use pubtx_machine::Schedule;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{ErrorReason, invalid, not_permitted};
use crate::api::{check, wire};
use crate::callers::Caller;

const MAX_PREREQUISITES: usize = 256;
const MAX_FILES: usize = 32;
const DEFAULT_MEDIA_TYPE: &str = "application/octet-stream";
/// The end of the year 9999, which is as far as a Timestamp goes.
const LAST_TIME: Time = Time::from_millis(253_402_300_799_999);

/// Checks the cheap things first, so that input past a limit is refused quickly.
pub(in crate::api) fn submission(
    caller: &Caller,
    request: pb::PublishRequest,
    account_owner: Option<&str>,
    trace: TraceLink,
) -> Result<Submission, Status> {
    let pb::PublishRequest {
        publish_intent_id,
        provider,
        target_account,
        operation,
        params,
        approval_ref,
        labels,
        ..
    } = request;
    check::required("publish_intent_id", &publish_intent_id)?;
    check::required("provider", &provider)?;
    check::required("target_account", &target_account)?;
    if !caller.may_use(&provider, &target_account, account_owner) {
        return Err(not_permitted(&caller.name, "use", &provider, &target_account));
    }
    check::required("operation", &operation)?;
    check::entries("params", &params)?;
    if let Some(field) = caller.operations.exceeded_by(&operation, &params) {
        let message = format!("{field} is not one that the caller {:?} may use", caller.name);
        return Err(ErrorReason::OperationNotPermitted.status(message, [("field", field)]));
    }
    check::entries("labels", &labels)?;
    check::text("approval_ref", &approval_ref)?;
    let budget = request.execution_budget.unwrap_or_default();
    let max_sends = check::count("execution_budget.max_sends", budget.max_sends)?;
    let max_reads = check::count("execution_budget.max_reads", budget.max_reads)?;
    let deadline =
        budget.deadline.map(|deadline| check::span("execution_budget.deadline", deadline)).transpose()?;

    if request.after.len().max(request.inputs.len()) > MAX_PREREQUISITES {
        return Err(invalid(
            if request.after.len() > MAX_PREREQUISITES { "after" } else { "inputs" },
            format!("has more than {MAX_PREREQUISITES} entries"),
        ));
    }
    let (after, inputs, files) = (after(request.after)?, inputs(request.inputs)?, files(request.files)?);
    let schedule = schedule(request.send_after_time, request.send_before_time)?;

    let change = request.change.map(|change| match change {
        pb::publish_request::Change::Amends(subject) => Change { kind: ChangeKind::Amend, subject },
        pb::publish_request::Change::Withdraws(subject) => Change { kind: ChangeKind::Withdraw, subject },
    });
    let is_withdrawal = change.as_ref().is_some_and(|change| change.kind == ChangeKind::Withdraw);
    let payload = match request.payload.len() {
        0 if is_withdrawal => Json::Object(Default::default()),
        _ if is_withdrawal => return Err(invalid("payload", "must be left out of a withdrawal")),
        0 if !files.is_empty() => Json::Object(Default::default()),
        0 => return Err(invalid("payload", "is required")),
        size if size > pb::MAX_PAYLOAD_BYTES => return Err(invalid("payload", "is larger than 1 MiB")),
        _ => Json::parse(&request.payload).map_err(|error| invalid("payload", error.to_string()))?,
    };
    let payload_text = payload.canonical();
    let payload_hash = sha256_label(payload_text.as_bytes());
    let mut intent = Intent {
        scope: caller.scope.clone(),
        intent_id: publish_intent_id,
        provider,
        account: target_account,
        operation,
        params,
        payload_hash,
        after,
        inputs,
        files,
        change,
        is_revised: false,
    };
    let names_revision = intent.prerequisites().iter().any(|name| step_of(name) != *name);
    intent.is_revised = names_revision;
    if intent.prerequisites().len() > MAX_PREREQUISITES {
        return Err(invalid("after", format!("and inputs name more than {MAX_PREREQUISITES} intents")));
    }
    let head = Head {
        intent,
        caller: caller.name.clone(),
        approval_ref,
        labels,
        trace,
        schedule,
        ..Head::default()
    };
    Ok(Submission {
        head,
        payload,
        payload_text,
        subject: None,
        max_sends,
        max_reads,
        deadline: deadline.filter(|deadline| *deadline > Span::ZERO),
    })
}

pub(in crate::api) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}

fn after(intent_ids: Vec<String>) -> Result<BTreeSet<String>, Status> {
    intent_ids.into_iter().map(|intent_id| check::required("after", &intent_id).map(|()| intent_id)).collect()
}

fn inputs(written: Vec<pb::Input>) -> Result<BTreeSet<Input>, Status> {
    let input = |pb::Input { publish_intent_id, output, target, placeholder }| {
        check::required("inputs", &publish_intent_id)?;
        check::id("inputs", &output).and(check::id("inputs", &placeholder))?;
        let is_pointer = |pointer: &str| pointer.starts_with('/') && check::text("inputs", pointer).is_ok();
        let target = match (target, placeholder) {
            (Some(pb::input::Target::Param(name)), text) if text.is_empty() => {
                check::required("inputs", &name).map(|()| Target::Param(name))?
            }
            (Some(pb::input::Target::Pointer(pointer)), text) if is_pointer(&pointer) && text.is_empty() => {
                Target::Slot(pointer)
            }
            (Some(pb::input::Target::Pointer(pointer)), text) if is_pointer(&pointer) => {
                Target::Placeholder { pointer, text }
            }
            _ => {
                return Err(invalid(
                    "inputs",
                    "need a param, or a pointer like \"/text\" with or without a placeholder",
                ));
            }
        };
        Ok(Input {
            intent_id: publish_intent_id,
            output: if output.is_empty() { ID_OUTPUT.into() } else { output },
            target,
        })
    };
    written.into_iter().map(input).collect()
}

/// Each has the size that the request gives, which the store's takes the place of.
fn files(written: BTreeMap<String, pb::File>) -> Result<BTreeMap<String, File>, Status> {
    if written.len() > MAX_FILES {
        return Err(invalid("files", format!("has more than {MAX_FILES} entries")));
    }
    let file = |(key, pb::File { digest, name, media_type, size }): (String, _)| {
        check::required("files", &key)?;
        let field = |part: &str| format!("files.{key}.{part}");
        if !is_digest(&digest) {
            return Err(invalid(
                &field("digest"),
                "must be as UploadFile returned it: sha256: and 64 hex digits",
            ));
        }
        check::required(&field("name"), &name)?;
        if name.contains(char::is_control) {
            return Err(invalid(&field("name"), "holds a control character"));
        }
        let media_type = if media_type.is_empty() { DEFAULT_MEDIA_TYPE.into() } else { media_type };
        check::id(&field("media_type"), &media_type)?;
        if media_type.parse::<mime_guess::Mime>().is_err() || !media_type.is_ascii() {
            return Err(invalid(&field("media_type"), "is not a media type, such as image/png"));
        }
        Ok((key, File { digest, name, media_type, size: size.unwrap_or(0).clamp(0, 1 << 50).unsigned_abs() }))
    };
    written.into_iter().map(file).collect()
}

pub(in crate::api) fn schedule(
    start: Option<prost_types::Timestamp>,
    end: Option<prost_types::Timestamp>,
) -> Result<Schedule, Status> {
    let time = |field, timestamp: Option<prost_types::Timestamp>| {
        let is_valid = |timestamp: &prost_types::Timestamp| {
            (0..1_000_000_000).contains(&timestamp.nanos) && wire::time(timestamp) <= LAST_TIME
        };
        timestamp
            .map(|timestamp| {
                if is_valid(&timestamp) {
                    Ok(wire::time(&timestamp).max(Time::EPOCH))
                } else {
                    Err(invalid(field, "is not a valid time"))
                }
            })
            .transpose()
    };
    // The start is rounded up and the end down, so that neither is missed by a part of a millisecond.
    let rounding = Span::millis(start.is_some_and(|start| start.nanos % 1_000_000 != 0).into());
    let schedule = Schedule {
        send_after: time("send_after_time", start)?.map(|time| time + rounding),
        send_before: time("send_before_time", end)?,
    };
    match schedule.send_after.zip(schedule.send_before) {
        Some((start, end)) if end <= start => {
            Err(invalid("send_before_time", "must be later than send_after_time"))
        }
        _ => Ok(schedule),
    }
}
