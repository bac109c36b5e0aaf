//! Tests a profile's promises against a real provider. It uses the production adapter, and no ledger.

mod caller;
mod conformance;
mod cutter;
mod paging;
mod repeats;
mod session;
mod trials;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use pubtx_contract::Span;
use pubtx_orchestrator::Config;

use self::caller::Caller;
use self::session::Session;
use self::trials::{Finding, Verdict};
use crate::arguments::{Target, parse_pair, unique_pairs};
use crate::output::{Exit, print_json_value, print_table, remark, safe, say};
use crate::terminal;

#[derive(Args)]
pub struct Probe {
    /// The sandbox account, from the config. Real resources are created there, and not deleted
    #[arg(value_name = "PROVIDER/ACCOUNT", value_parser = Target::parse_account)]
    target: Target,
    /// An operation of its profile
    operation: String,
    /// The config file
    #[arg(long, default_value = "pubtx.toml")]
    config: PathBuf,
    /// A value for one of the operation's placeholders; may be repeated
    ///
    /// $NAME is a fresh name for each run, or for each resource if the operation has a unique name.
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    param: Vec<(String, String)>,
    /// With $TEXT for any text, $BASE64 for that in base64, and $NAME for a fresh name [default: the
    /// profile's example]
    ///
    /// It needs $TEXT or $BASE64, unless the operation has files or a unique name.
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
    /// A small file to upload, under the name that the operation gives it; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_pair)]
    file: Vec<(String, String)>,
    /// How many to create to fill a page of the list [default: up to 110 if resends rest on the list, else 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1000))]
    fill: Option<u16>,
    /// How long to look for a write that lands late
    #[arg(long, value_name = "DURATION", default_value = "3s")]
    watch: Span,
    /// Show each request and answer, with secrets masked, and the rule or check that it met
    ///
    /// They go to standard error, with bodies cut at 4 KiB. Of a login it shows the names of JSON members and
    /// cookies, and the words of a refusal.
    #[arg(long)]
    verbose: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let (config, Target { provider, account }) = (Config::load(&self.config)?, &self.target);
        let configured = config
            .providers
            .get(provider)
            .with_context(|| format!("{provider:?} is not a configured provider"))?;
        let account = configured
            .accounts
            .iter()
            .find(|candidate| candidate.id.account == *account)
            .with_context(|| format!("{account:?} is not an account of {provider}"))?;
        let outline = configured
            .provider
            .profile()
            .outlines()
            .into_iter()
            .find(|outline| outline.name == self.operation);
        let mut outline =
            outline.with_context(|| format!("{:?} is not an operation of {provider}", self.operation))?;
        // An adapter may leave the id to its lookup.
        outline.has_id &= configured.remote.is_none();
        let payload =
            self.payload.clone().or(outline.example.as_ref().map(|example| example.payload.clone()));
        let payload = payload
            .context("the profile has no example; pass --payload, with $TEXT where any text may go")?;
        ensure!(
            ["$TEXT", "$BASE64"].iter().any(|hole| payload.contains(hole))
                || !outline.files.is_empty()
                || outline.has_unique_name,
            "the payload needs $TEXT or $BASE64 inside a string, where any text may go"
        );

        let (params, paths) = (unique_pairs("--param", &self.param)?, unique_pairs("--file", &self.file)?);
        if let Some(name) = outline.files.iter().find(|name| !paths.contains_key(*name)) {
            anyhow::bail!("{} uploads a file; pass --file '{name}=PATH'", self.operation);
        }
        let fill = paging::most_filled(self.fill, &outline);
        let session =
            Session::new(account.clone(), outline, params, payload, Caller::new(paths, self.verbose)?);
        let request = session.fresh("plain")?.prepared.preview();
        let most = trials::MOST_CREATED
            + usize::from(fill)
            + configured.remote.as_ref().map_or(0, |_| conformance::MOST_CREATED);
        remark!("The probe creates up to {most} resources and deletes none, each with a request like:");
        remark!("  {} {}\n  {}", request.method, safe(&request.url), safe(&request.body));
        if !self.yes {
            terminal::confirm("Is this a sandbox?", "yes")?;
        }
        let findings = async {
            let mut findings = trials::run(&session, self.fill, self.watch).await?;
            if let Some(remote) = &configured.remote {
                findings.extend(conformance::run(&session, remote, self.watch).await?);
            }
            anyhow::Ok(findings)
        }
        .await;
        // What was created is listed even if the probe could not finish.
        report(findings.as_deref().unwrap_or_default(), &session.left_behind(), self.json)?;
        let verdicts = Vec::from_iter(findings?.iter().map(|finding| finding.verdict));
        Ok(if verdicts.contains(&Verdict::Broken) {
            Exit::Failed
        } else if verdicts.contains(&Verdict::Untested) {
            Exit::Incomplete
        } else {
            Exit::Done
        })
    }
}

fn report(findings: &[Finding], left_behind: &[String], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return print_json_value(&serde_json::json!({ "findings": findings, "left_behind": left_behind }));
    }
    let row = |finding: &Finding| {
        let verdict = match finding.verdict {
            Verdict::Kept => "kept",
            Verdict::Broken => "BROKEN",
            Verdict::Noted => "noted",
            Verdict::Untested => "UNTESTED",
        };
        vec![finding.question.into(), verdict.into(), finding.declared.clone(), finding.observed.clone()]
    };
    if !findings.is_empty() {
        print_table("", &["QUESTION", "VERDICT", "DECLARED", "OBSERVED"], findings.iter().map(row))?;
    }
    say!(
        "\nLeft behind: {}",
        if left_behind.is_empty() { "nothing".into() } else { safe(&left_behind.join(", ")) }
    );
    Ok(())
}
