//! The questions for an adapter that is a program of its own: whether it does one thing when asked, and no more.

use pubtx_contract::{Answer, Class, Span};
use pubtx_grpc::{Remote, Trial};
use tokio::time::sleep;

use super::cutter::Cutter;
use super::session::{Sample, Session};
use super::trials::{Finding, finding, told};

/// If the adapter's dialogue has more answers than this, only the last ones are lost, since the write comes at its
/// end.
const MAX_LOSSES: usize = 12;
/// The late one, the one that is only listened to, and a copy for each loss.
pub const MOST_CREATED: usize = 2 + 2 * MAX_LOSSES;

const RETRIES: &str = "Does the adapter retry by itself?";
const CLAIMS: &str = "Does it know what it has not seen?";

pub async fn run(session: &Session, remote: &Remote, watch: Span) -> anyhow::Result<Vec<Finding>> {
    let (late, late_answer) = send(session, remote, Trial::Late).await?;
    let losses = lose_answers(session, remote).await;
    if session.outline.has_lookup {
        sleep((watch + session.outline.lag.unwrap_or_default()).to_std()).await;
    }
    let made = copies(session, &late).await;
    let is_kept = made == 0 && late_answer.class != Class::Accepted;
    let observed = if made > 0 {
        "it made the resource all the same".into()
    } else {
        late_answer.class.name().to_owned()
    };
    let deadline = finding("Does it keep a deadline?", "nothing is sent after it", observed, Some(is_kept));
    let losses = match losses {
        Ok(losses) => losses,
        Err(cause) => {
            return Ok(vec![deadline, finding(RETRIES, "one send", format!("not tried: {cause:#}"), None)]);
        }
    };
    let (mut retry, mut false_claim) = (None, None);
    for Loss { number, sample, answer, went_on } in &losses {
        let made = copies(session, sample).await;
        if made > 1 || (*went_on && answer.class == Class::Accepted) {
            let harm = if made > 1 { format!(", and made {made} copies") } else { String::new() };
            retry = retry
                .filter(|_| made <= 1)
                .or(Some(format!("with the provider's answer {number} lost, it began again{harm}")));
        }
        if made > 0 && !matches!(answer.class, Class::Accepted | Class::Unknown) {
            false_claim =
                Some(format!("with answer {number} lost it said {}, and the resource exists", told(answer)));
        }
    }
    let tried = format!("not with any of {} answers lost in turn", losses.len());
    let can_see = session.outline.has_lookup;
    Ok(vec![
        deadline,
        finding(RETRIES, "one send", retry.clone().unwrap_or(tried), Some(retry.is_none())),
        finding(
            CLAIMS,
            "a lost answer is unknown",
            false_claim.clone().unwrap_or(
                if can_see {
                    "it never denied a resource that exists"
                } else {
                    "not tried, as nothing could show it"
                }
                .into(),
            ),
            can_see.then_some(false_claim.is_none()),
        ),
    ])
}

struct Loss {
    number: usize,
    sample: Sample,
    answer: Answer,
    /// The adapter spoke to the provider again.
    went_on: bool,
}

async fn lose_answers(session: &Session, remote: &Remote) -> anyhow::Result<Vec<Loss>> {
    let listener = Cutter::start(&remote.base_url, usize::MAX).await?;
    let (_, answer) = send(session, remote, Trial::Detour(listener.base_url.clone())).await?;
    anyhow::ensure!(listener.answers() > 0, "the adapter does not connect to the call's base_url");
    anyhow::ensure!(
        answer.class == Class::Accepted,
        "it does not work through a proxy on loopback, as with TLS"
    );
    let mut losses = Vec::new();
    for number in listener.answers().saturating_sub(MAX_LOSSES) + 1..=listener.answers() {
        let cutter = Cutter::start(&remote.base_url, number).await?;
        let (sample, answer) = send(session, remote, Trial::Detour(cutter.base_url.clone())).await?;
        losses.push(Loss { number, sample, answer, went_on: cutter.answers_after_the_loss() > 0 });
    }
    Ok(losses)
}

async fn send(session: &Session, remote: &Remote, trial: Trial) -> anyhow::Result<(Sample, Answer)> {
    let sample = session.fresh("a trial of the adapter")?;
    remote.set_trial(Some(trial));
    let answer = session.create_within(&sample, session.outline.timeout.to_std()).await;
    remote.set_trial(None);
    Ok((sample, answer))
}

async fn copies(session: &Session, sample: &Sample) -> usize {
    if session.outline.has_lookup { session.look_up(sample).await.ours.len() } else { 0 }
}
