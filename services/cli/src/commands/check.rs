use std::path::PathBuf;

use clap::Args;
use pubtx_contract::{Method, Span};
use pubtx_engine::Policy;
use pubtx_http::Outline;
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
            .idle_grants()
            .into_iter()
            .map(|(caller, grant)| format!("the caller {caller} lists {grant}, which matches no account"))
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
                for sentence in after_a_timeout(&outline, &provider.policy, config.skew)
                    .into_iter()
                    .chain(never_verified(&outline).map(String::from))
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
                warnings.extend(
                    mismatch(&outline, &provider.policy, config.skew)
                        .map(|warning| format!("{name} {}: {warning}", outline.name)),
                );
            }
        }
        for warning in &warnings {
            say!("{} {}", Exit::Held.paint("warning:"), safe(warning));
        }
        say!("The config is valid. Nothing was sent, and the ledger was not opened.");
        Ok(Exit::Done)
    }
}

/// How long after an unknown an empty lookup proves absence.
fn absence_wait(outline: &Outline, skew: Span) -> Option<Span> {
    outline.settle.zip(outline.lag).map(|(settle, lag)| settle + lag + skew)
}

/// The window, or why no replay can use it.
fn replay_window(outline: &Outline, skew: Span) -> Result<Span, &'static str> {
    let window =
        outline.window.ok_or("The profile declares no window for the key, so it is never replayed.")?;
    let settle = outline.settle;
    let wait = if outline.concurrent_safe {
        Span::ZERO
    } else {
        settle.ok_or("The key is not concurrent_safe and no settle is declared, so it is never replayed.")?
            + skew
    };
    let is_reachable = outline.timeout * 2 + wait + settle.unwrap_or_default() + skew < window;
    if is_reachable { Ok(window) } else { Err("The key's window is too short for a replay after a timeout.") }
}

fn after_a_timeout(outline: &Outline, policy: &Policy, skew: Span) -> Vec<String> {
    let mut sentences = vec![format!("A timeout ({}) means unknown.", outline.timeout)];
    if outline.method == Method::HarmlessRepeat {
        return [
            sentences,
            vec!["It is sent again, since a copy that nothing refers to does no harm.".into()],
        ]
        .concat();
    }
    if outline.has_lookup {
        sentences.push(format!(
            "pubtx looks for its {}, and reads back what it finds.",
            if outline.has_unique_name { "name" } else { "marker" }
        ));
    }
    let replay = (outline.method == Method::ProviderKey && !outline.has_unique_name)
        .then(|| replay_window(outline, skew));
    sentences.extend(replay.and_then(Result::err).map(String::from));
    let otherwise = if outline.has_lookup { "Failing that, it" } else { "It" };
    let resend = match (outline.has_unique_name, replay, absence_wait(outline, skew)) {
        (true, ..) => {
            Some(format!("{otherwise} sends again, which the provider refuses if the name exists."))
        }
        (_, Some(Ok(window)), _) => {
            Some(format!("{otherwise} replays the request under the same key, for up to {window}."))
        }
        (.., Some(wait)) => {
            Some(format!("{otherwise} sends again once a complete scan, {wait} later, has found nothing."))
        }
        _ => None,
    };
    let is_approved = resend.is_some() && policy.manual_resend;
    sentences.push(resend.unwrap_or_else(|| {
        format!("{otherwise} is held for an operator, since nothing can make another send safe.")
    }));
    sentences.extend(is_approved.then(|| "Each such send waits for an operator's RETRY.".into()));
    sentences
}

fn never_verified(outline: &Outline) -> Option<&'static str> {
    if !outline.has_read_back {
        Some("It can never be VERIFIED, as the profile has no read-back.")
    } else if !outline.has_id && !outline.has_lookup {
        Some("It can never be VERIFIED without an operator's BIND, as nothing gives the resource's id.")
    } else {
        None
    }
}

/// A budget that keeps the profile from doing its work.
fn mismatch(outline: &Outline, policy: &Policy, skew: Span) -> Option<&'static str> {
    let is_too_late =
        absence_wait(outline, skew).is_some_and(|wait| outline.timeout + wait >= policy.budget.deadline);
    if is_too_late && outline.method == Method::ReadBeforeRetry {
        Some("the budget's deadline passes before absence can be proven, so a lost request is always held")
    } else if outline.has_lookup && policy.budget.max_reads < 3 {
        Some("max_reads is below 3, too few to look, read back and look again")
    } else {
        None
    }
}
