use std::path::PathBuf;

use clap::Args;
use pubtx_contract::{Span, Time};
use pubtx_engine::Policy;
use pubtx_http::Outline;
use pubtx_machine::{Activity, Budget, Cause, ForecastEnd, Situation, Why, after_acceptance, after_timeout};
use pubtx_orchestrator::{Config, Listening};
use pubtx_proto as pb;

use super::profiles::mechanism;
use crate::connection::Connection;
use crate::output::{Exit, now, print_json, safe, say};

#[derive(Args)]
pub struct Check {
    /// The config file
    #[arg(long, default_value = "pubtx.toml")]
    config: PathBuf,
    /// Ask a running server whether SIGHUP would reload its config, as its files and variables are now
    #[arg(long, conflicts_with = "config")]
    reload: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Check {
    async fn ask_server(&self) -> anyhow::Result<Exit> {
        let mut service = self.connection.open().await?.operator_service();
        let answer = service.check_reload(pb::CheckReloadRequest {}).await?.into_inner();
        if self.connection.json {
            print_json("CheckReloadResponse", &answer)?;
        }
        anyhow::ensure!(answer.problem.is_empty(), "a reload would be refused: {}", answer.problem);
        if !self.connection.json {
            let restarts =
                answer.restart_needed_for.iter().map(|key| format!("{key} has changed, and needs a restart"));
            for warning in restarts.chain(answer.warnings) {
                say!("{} {}", Exit::Held.paint("warning:"), safe(&warning));
            }
            say!("A reload would be taken. Nothing was changed.");
        }
        Ok(Exit::Done)
    }

    pub async fn run(self) -> anyhow::Result<Exit> {
        if self.reload {
            return self.ask_server().await;
        }
        anyhow::ensure!(!self.connection.json, "--json goes with --reload");
        let config = Config::load_with(&self.config, Listening::default())?;
        if !config.missing_secrets.is_empty() {
            let missing: Vec<_> = config.missing_secrets.iter().map(ToString::to_string).collect();
            anyhow::bail!(
                "{}. A server would take this config, and hold the work of each such account",
                missing.join("; ")
            );
        }
        let mut warnings: Vec<_> = config
            .idle_patterns()
            .into_iter()
            .map(|(caller, grant)| format!("the caller {caller} lists {grant}, which matches nothing"))
            .collect();
        warnings.extend_from_slice(&config.warnings);
        for (name, provider) in &config.providers {
            say!(
                "{}",
                safe(&format!("{name}: {} at {}", provider.profile_name, provider.provider.base_url()))
            );
            warnings
                .extend(provider.provenance_warning(name, now()).map(|warning| format!("{name}: {warning}")));
            if provider.provider.profile().provenance.expires_at().is_none_or(|expiry| expiry <= now()) {
                say!("  Its contract is missing or expired, so none of the resends below is made.");
            }
            for outline in provider.provider.profile().outlines() {
                say!("  {} ({})", safe(&outline.name), mechanism(&outline));
                let (contract, skew) = (outline.contract(), config.skew);
                let Policy { budget, backoff, manual_resend, closes_unverifiable } = provider.policy;
                let at = Situation {
                    skew,
                    manual_resend,
                    closes_unverifiable,
                    ..Situation::plain(Time::EPOCH, &contract, "", budget, backoff)
                };
                for sentence in after_a_timeout(&outline, &at)
                    .into_iter()
                    .chain(never_verified(&outline, &at).map(String::from))
                {
                    say!("    {sentence}");
                }
                let changes = [(outline.can_amend, "amended"), (outline.can_withdraw, "withdrawn")];
                let changes: Vec<_> =
                    changes.into_iter().filter_map(|(can, word)| can.then_some(word)).collect();
                if !changes.is_empty() {
                    say!("    It can be {}.", changes.join(" and "));
                }
                // Not a warning: most providers promise no settle, so there is nothing to mend.
                if outline.has_change_without_settle {
                    say!(
                        "    With no settle declared, a change that times out holds the next one for an operator."
                    );
                }
                warnings.extend(mismatch(&at).map(|warning| format!("{name} {}: {warning}", outline.name)));
            }
        }
        for warning in &warnings {
            say!("{} {}", Exit::Held.paint("warning:"), safe(warning));
        }
        say!("The config is valid. Nothing was sent, and the ledger was not opened.");
        Ok(Exit::Done)
    }
}

/// With no limit of the config's in the way, so that the profile alone speaks.
fn unhindered<'a>(at: &Situation<'a>) -> Situation<'a> {
    let grant =
        Budget { max_sends: Budget::MAX_SENDS, max_reads: Budget::MAX_READS, deadline: Span::days(1) };
    Situation { grant, manual_resend: false, ..*at }
}

fn after_a_timeout(outline: &Outline, at: &Situation<'_>) -> Vec<String> {
    let forecast = after_timeout(&unhindered(at));
    let mut sentences = vec![format!("A timeout ({}) means unknown.", outline.timeout)];
    if forecast.looks {
        let sign = if outline.has_unique_name { "name" } else { "marker" };
        sentences.push(format!("pubtx looks for its {sign}, and reads back what it finds."));
    }
    let otherwise = if forecast.looks { "Failing that, it" } else { "It" };
    sentences.push(match forecast.end {
        ForecastEnd::Resent(Activity::ResendByName, _) => {
            format!("{otherwise} sends again, which the provider refuses if the name exists.")
        }
        ForecastEnd::Resent(Activity::ReplayByKey, _) => {
            format!(
                "{otherwise} replays the request under the same key, for up to {}.",
                outline.window.unwrap_or_default()
            )
        }
        ForecastEnd::Resent(_, wait) if forecast.looks => {
            format!(
                "{otherwise} sends again once a complete scan, {} later, has found nothing.",
                wait - Span::TICK
            )
        }
        ForecastEnd::Resent(..) => {
            "It is sent again, since a copy that nothing refers to does no harm.".into()
        }
        ForecastEnd::Held(cause) => {
            format!("{otherwise} is held for an operator. {}", Why::Held(cause).sentence())
        }
        ForecastEnd::ReadBack | ForecastEnd::Ended => format!("{otherwise} is not sent again."),
    });
    let as_configured = Situation { manual_resend: at.manual_resend, ..unhindered(at) };
    if after_timeout(&as_configured).end == ForecastEnd::Held(Cause::ResendNeedsApproval) {
        sentences.push("Each such send waits for an operator's RETRY.".into());
    }
    sentences
}

fn never_verified(outline: &Outline, at: &Situation<'_>) -> Option<&'static str> {
    if after_acceptance(&unhindered(at), true).end != ForecastEnd::ReadBack {
        Some("It can never be VERIFIED, as the profile has no read-back.")
    } else if after_acceptance(&unhindered(at), outline.has_id).end != ForecastEnd::ReadBack {
        Some("It can never be VERIFIED without an operator's BIND, as nothing gives the resource's id.")
    } else {
        None
    }
}

/// A budget that keeps the profile from doing its work.
fn mismatch(at: &Situation<'_>) -> Option<&'static str> {
    let is_resent = |at: &Situation<'_>| matches!(after_timeout(at).end, ForecastEnd::Resent(..));
    let free = unhindered(at);
    if !is_resent(&free) {
        None
    } else if !is_resent(&Situation { grant: Budget { deadline: at.grant.deadline, ..free.grant }, ..free }) {
        Some("the budget's deadline passes before another send is safe, so a lost request is always held")
    } else if !is_resent(&Situation { grant: Budget { max_reads: at.grant.max_reads, ..free.grant }, ..free })
    {
        Some("max_reads is too low to look, read back and look again, so a lost request is always held")
    } else {
        None
    }
}
