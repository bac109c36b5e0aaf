//! The questions that the probe asks. A probe can show a promise broken, but never prove a bound.

use std::time::{Duration, Instant};

use anyhow::bail;
use pubtx_contract::{Answer, Backoff, Call, Class, Method, ReadBack, Scan, Span, Time, Unmetered};
use serde::Serialize;
use tokio::time::sleep;

use super::paging;
use super::repeats::{self, CONCURRENT};
use super::session::{Sample, Session};

const BETWEEN_LOOKS: Backoff = Backoff { first: Span::millis(25), longest: Span::seconds(1) };
/// How far into a usual create each hang-up comes.
const HANG_UPS: [f64; 3] = [0.25, 0.5, 0.75];
/// If every promise is broken: the first and its repeat and change, the awkward one, the concurrent
/// ones, and each hang-up with its replay.
pub const MOST_CREATED: usize = 4 + CONCURRENT + 2 * HANG_UPS.len();

const AWKWARD: &str =
    "a & b < c \"quoted\" 'single' back\\slash 100% é e\u{301} 日本語 🙂 {id}\r\n  second  line.";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Kept,
    Broken,
    /// Nothing was promised, or a probe cannot show it.
    Noted,
    /// A promise that prevents duplicates rests on it, and it could not be put to the test.
    Untested,
}

#[derive(Serialize)]
pub struct Finding {
    pub question: &'static str,
    pub declared: String,
    pub observed: String,
    pub verdict: Verdict,
}

/// `is_kept` is `None` where there is no verdict.
pub fn finding(
    question: &'static str,
    declared: impl Into<String>,
    observed: impl Into<String>,
    is_kept: Option<bool>,
) -> Finding {
    let verdict =
        is_kept.map_or(Verdict::Noted, |is_kept| if is_kept { Verdict::Kept } else { Verdict::Broken });
    Finding { question, declared: declared.into(), observed: observed.into(), verdict }
}

fn bound(name: &str, span: Option<Span>) -> String {
    span.map_or(format!("no {name}"), |span| format!("{name} {span}"))
}

pub fn told(answer: &Answer) -> String {
    let what = answer.resource_id.as_ref().map_or(answer.detail.clone(), |id| format!("id {id}"));
    format!("{}, HTTP {}, {what}", answer.class.name(), answer.status)
}

pub async fn run(session: &Session, fill: Option<u16>, watch: Span) -> anyhow::Result<Vec<Finding>> {
    let (outline, first, mut findings) = (&session.outline, session.fresh("plain text")?, Vec::new());
    if let Some((owner, account)) = session.identify(&first).await {
        let (observed, is_own) = match owner {
            Ok(Some(owner)) => (owner.clone(), Some(owner == account)),
            Ok(None) => ("the provider does not say for this secret".into(), None),
            Err(miss) => (miss.detail, Some(false)),
        };
        findings.push(finding("Whose is the secret?", account, observed, is_own));
        if is_own == Some(false) {
            // Nothing is created in an account that the operator did not name.
            return Ok(findings);
        }
    }
    let began = Instant::now();
    let answer = session.create(&first).await;
    let (usual_time, answered_at) = (began.elapsed(), Unmetered.now());
    if answer.class != Class::Accepted {
        bail!("the first create was not accepted ({}), so nothing else was tried", told(&answer));
    }
    if outline.has_id && answer.resource_id.is_none() {
        let observed = format!("it has none where the profile looks: {}", told(&answer));
        findings.push(finding("Does the answer name the resource?", "it has an id", observed, Some(false)));
    }
    let (mut id, mut is_lookup_blind) = (answer.resource_id, false);
    if outline.has_lookup {
        let (found, last_miss) =
            await_listing(session, &first, answered_at, watch + outline.lag.unwrap_or_default()).await;
        let is_ours = found.is_some() && (id.is_none() || found == id);
        let question =
            if outline.has_unique_name { "Is it found by its name?" } else { "Does the marker survive?" };
        let observed = match &found {
            Some(id) => format!("found as {id}"),
            None => format!("never found: {}", why_not_found(&session.look_up(&first).await)),
        };
        findings.push(finding(question, "the lookup finds it", observed, Some(is_ours)));
        let observed = match (&found, last_miss) {
            (None, _) => "not measured, as it was never found".into(),
            (_, Some(miss)) => format!("still missing after {} ms", miss.as_millis()),
            (_, None) => "found by the first look".into(),
        };
        let is_kept = found.as_ref().and(outline.lag).map(|lag| last_miss.is_none_or(|miss| miss <= lag));
        findings.push(finding("How far does the lookup lag?", bound("lag", outline.lag), observed, is_kept));
        is_lookup_blind = found.is_none();
        id = id.or(found);
    }
    findings.push(reads_back("Does plain text read back?", session, &first, id.as_deref()).await);
    let awkward = session.fresh(AWKWARD)?;
    let began = Instant::now();
    let answer = session.create(&awkward).await;
    // The first create also opened the connection.
    let usual_time = usual_time.min(began.elapsed());
    let awkward_id = match answer.resource_id {
        None if outline.has_lookup => await_listing(session, &awkward, Unmetered.now(), watch).await.0,
        id => id,
    };
    findings.push(reads_back("Does awkward text read back?", session, &awkward, awkward_id.as_deref()).await);
    if outline.has_lookup && !outline.has_unique_name {
        findings.push(paging::run(session, fill).await?);
    }
    if matches!(outline.method, Method::ProviderKey | Method::UniqueName) {
        findings.extend(repeats::run(session, &first, id).await?);
    }
    let mut late_writes = hang_ups(session, usual_time, watch).await?;
    if is_lookup_blind {
        late_writes.observed = "not measured, as the lookup finds nothing".into();
        late_writes.verdict = Verdict::Noted;
    }
    findings.push(late_writes);
    Ok(findings)
}

fn why_not_found(scan: &Scan) -> String {
    match (&scan.foreign_marker, &scan.incomplete) {
        (Some(account), _) => format!("its marker is listed under the account {account:?}"),
        (_, Some(miss)) => [&*miss.detail, &miss.quote].join(": ").trim_end_matches(": ").to_owned(),
        _ => "no listed item has its marker".into(),
    }
}

/// The id once it is listed, and how long after `since` the last complete scan missed it.
async fn await_listing(
    session: &Session,
    sample: &Sample,
    since: Time,
    patience: Span,
) -> (Option<String>, Option<Span>) {
    let (mut last_miss, mut looks) = (None, 0);
    loop {
        let scan = session.look_up(sample).await;
        if scan.ours.is_empty() && scan.incomplete.is_none() {
            last_miss = Some(scan.began - since);
        }
        if !scan.ours.is_empty() || scan.began - since > patience {
            return (scan.ours.into_iter().next(), last_miss);
        }
        looks += 1;
        sleep(BETWEEN_LOOKS.after(looks).to_std()).await;
    }
}

async fn reads_back(question: &'static str, session: &Session, sample: &Sample, id: Option<&str>) -> Finding {
    if !session.outline.has_read_back {
        return finding(question, "no read-back", "not tried", None);
    }
    let problem = match id {
        None => "the provider gave no id".into(),
        Some(id) => match session.read_back(sample, id).await {
            ReadBack::Unavailable(miss) => {
                [miss.detail, miss.quote].join(": ").trim_end_matches(": ").to_owned()
            }
            ReadBack::Read(reading) => {
                let failed = reading.checks.iter().filter(|check| !check.passed);
                failed
                    .map(|check| {
                        format!("{}: expected {:?}, read {:?}", check.subject, check.expected, check.observed)
                    })
                    .collect::<Vec<_>>()
                    .join("; ")
            }
        },
    };
    finding(
        question,
        "every check passes",
        if problem.is_empty() { "every check passed" } else { &problem },
        Some(problem.is_empty()),
    )
}

async fn hang_ups(session: &Session, usual_time: Duration, watch: Span) -> anyhow::Result<Finding> {
    let (outline, question) = (&session.outline, "Does a write land after a hang-up?");
    let declared = bound("settle", outline.settle);
    let can_replay = outline.method == Method::ProviderKey && outline.concurrent_safe;
    if !outline.has_lookup && !can_replay {
        return Ok(finding(question, declared, "not tried, as nothing could show it", None));
    }
    let mut abandoned = Vec::new();
    for share in HANG_UPS {
        let sample = session.fresh("hung up on")?;
        if session.create_within(&sample, usual_time.mul_f64(share)).await.class != Class::Unknown {
            continue;
        }
        abandoned.push(if outline.has_lookup {
            await_listing(session, &sample, Unmetered.now(), watch).await
        } else {
            sleep(4 * usual_time).await;
            (session.create(&sample).await.resource_id, None)
        });
    }
    let landed: Vec<_> = abandoned.iter().filter(|(id, _)| id.is_some()).collect();
    let counts = format!("{} of {}", landed.len(), abandoned.len());
    let latest = landed.iter().filter_map(|(_, last_miss)| *last_miss).max();
    let observed = match latest {
        _ if abandoned.is_empty() => {
            return Ok(finding(question, declared, "it answered before each hang-up", None));
        }
        _ if !outline.has_lookup => {
            return Ok(finding(
                question,
                declared,
                format!("a replay named the resource for {counts}"),
                None,
            ));
        }
        Some(miss) => format!(
            "{counts} landed, one after being missing at {} ms; watched for {watch}",
            miss.as_millis()
        ),
        None => format!("{counts} landed, none late; watched for {watch}"),
    };
    let allowed = outline.settle.zip(outline.lag).map(|(settle, lag)| settle + lag);
    let is_kept = allowed.map(|allowed| latest.is_none_or(|miss| miss <= allowed));
    // A write that has not been seen may yet land late.
    let is_conclusive = landed.len() == abandoned.len() || allowed < Some(watch);
    Ok(finding(question, declared, observed, is_kept.filter(|is_kept| !is_kept || is_conclusive)))
}
