//! What a provider does with a second create under the same key or name.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use pubtx_contract::{Class, Method, ReadBack};

use super::session::{Sample, Session};
use super::trials::{Finding, finding, told};

pub const CONCURRENT: usize = 4;
const UNTELLABLE: &str = "pubtx chose the id, so look whether the provider has just one";

pub async fn run(session: &Session, first: &Sample, id: Option<String>) -> anyhow::Result<[Finding; 3]> {
    let id = id.as_deref();
    Ok([repeated(session, first, id).await, concurrent(session).await?, changed(session, first, id).await?])
}

async fn repeated(session: &Session, first: &Sample, id: Option<&str>) -> Finding {
    let (outline, answer) = (&session.outline, session.create(first).await);
    let is_keyed = outline.method == Method::ProviderKey;
    let first = format!("the first was {}", id.unwrap_or("unnamed"));
    let (remark, is_kept) = match answer.class {
        Class::Accepted if outline.chooses_id => (UNTELLABLE.into(), None),
        // With no id for the first, it could be the same resource or another.
        Class::Accepted => (first, id.map(|id| answer.resource_id.as_deref() == Some(id))),
        class => (first, Some(class == Class::Exists)),
    };
    let declared = if is_keyed { "the same resource" } else { "it is refused as existing" };
    finding("What does a repeat return?", declared, format!("{}; {remark}", told(&answer)), is_kept)
}

async fn concurrent(session: &Session) -> anyhow::Result<Finding> {
    let (outline, sample) = (&session.outline, session.fresh("concurrent")?);
    let answers = join_all((0..CONCURRENT).map(|_| session.create(&sample))).await;
    let ids = Vec::from_iter(answers.iter().filter_map(|answer| answer.resource_id.as_ref()));
    let is_promised = outline.method != Method::ProviderKey || outline.concurrent_safe;
    let (observed, is_kept) = match BTreeSet::from_iter(&ids).len() {
        _ if outline.chooses_id && ids.len() > 1 => (format!("{} accepted; {UNTELLABLE}", ids.len()), None),
        count => (format!("distinct ids: {count}"), (is_promised && count > 0).then_some(count == 1)),
    };
    let declared = if is_promised { "one resource" } else { "not concurrent_safe" };
    Ok(finding("And concurrent repeats?", declared, format!("{CONCURRENT} at once; {observed}"), is_kept))
}

async fn changed(session: &Session, first: &Sample, id: Option<&str>) -> anyhow::Result<Finding> {
    const QUESTION: &str = "What does a changed payload do?";
    let (outline, altered) = (&session.outline, session.altered(first, "changed text")?);
    let answer = session.create(&altered).await;
    let Some(id) = id.filter(|id| answer.resource_id.as_deref() == Some(id)) else {
        return Ok(finding(QUESTION, "pubtx never sends one", told(&answer), None));
    };
    let (observed, is_original_safe) =
        match (shows(session, first, id).await, shows(session, &altered, id).await) {
            (false, true) => ("it overwrote the original", false),
            (true, false) if !outline.chooses_id => ("the original, silently", true),
            (true, false) => ("accepted, and the original is unchanged", true),
            // As where the content is a file, which is the same each time.
            _ => ("accepted under the original's id, which it may have overwritten", !outline.chooses_id),
        };
    Ok(if outline.has_callers_name && !is_original_safe {
        finding(QUESTION, "another's resource of that name stays", observed, Some(false))
    } else {
        finding(QUESTION, "pubtx never sends one", observed, None)
    })
}

/// Whether the resource reads back as this sample.
async fn shows(session: &Session, sample: &Sample, id: &str) -> bool {
    session.outline.has_read_back
        && matches!(session.read_back(sample, id).await, ReadBack::Read(reading) if reading.checks.iter().all(|check| check.passed))
}
