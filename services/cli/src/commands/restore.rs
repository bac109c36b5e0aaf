use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use pubtx_contract::Time;
use pubtx_engine::Swept;
use pubtx_orchestrator::{Config, RestoreOptions, Restored, begin_restore};
use pubtx_proto as pb;

use crate::connection::SUBMIT_PATIENCE;
use crate::destination::{Destination, Session};
use crate::filter::parse_time;
use crate::output::{Exit, print_json, remark, safe, say};
use crate::terminal;

#[derive(Args)]
pub struct Restore {
    #[command(subcommand)]
    stage: Stage,
}

#[derive(Subcommand)]
enum Stage {
    /// For a loss that pubtx cannot notice by itself, or to take in a newer ledger; stop every replica first
    Begin {
        /// The config file
        #[arg(long, default_value = "pubtx.toml")]
        config: PathBuf,
        /// When the backup began, if a replica has run on this ledger since it was restored
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        backup_time: Option<i64>,
        /// Pause every account, so that new intents wait too
        #[arg(long)]
        pause: bool,
        /// The ledger that the backup replaces, if any of it can still be read: a SQLite file or a URL
        #[arg(long, value_name = "LEDGER", env = "PUBTX_NEWER_LEDGER", hide_env_values = true)]
        newer: Option<String>,
    },
    /// End restore mode, once callers have repeated their intents and cancels since the loss
    ///
    /// It is for operators. It first checks the providers for resources that the ledger does not know.
    End(End),
}

#[derive(Args)]
struct End {
    /// Why; kept in the ledger with your name
    #[arg(long)]
    note: String,
    /// End it even though the providers hold marked resources that the ledger does not know
    #[arg(long, short)]
    yes: bool,
    /// Only list those resources, and leave restore mode on
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self.stage {
            Stage::Begin { config, backup_time, pause, newer } => {
                let options = RestoreOptions {
                    backup_at: backup_time.map(Time::from_millis),
                    pause,
                    newer,
                    tell: |news| remark!("{news}"),
                };
                report_begun(&begin_restore(&Config::load_for_one_command(&config)?, options).await?)?;
            }
            Stage::End(end) => {
                return end.destination.operate(async |client: &Session| end.run(client).await).await;
            }
        }
        Ok(Exit::Done)
    }
}

impl End {
    async fn run(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let as_json = self.destination.json();
        let list = || async {
            client.operator_service().list_unknown_resources(pb::ListUnknownResourcesRequest {}).await
        };
        let listed = client.patiently(SUBMIT_PATIENCE, list).await?.into_inner();
        match (as_json, self.dry_run) {
            (true, true) => print_json("ListUnknownResourcesResponse", &listed)?,
            (true, false) => unknown_lines(&listed).iter().for_each(|line| remark!("{line}")),
            (false, _) => {
                for line in unknown_lines(&listed) {
                    say!("{line}");
                }
            }
        }
        if self.dry_run {
            return Ok(Exit::Done);
        }
        let has_unknown = listed.places.iter().any(|place| place.unknown_count > 0 || place.read_failed);
        if has_unknown && !self.yes {
            terminal::confirm("End restore mode all the same?", "yes")?;
        }
        let request = pb::EndRestoreModeRequest {
            note: self.note.clone(),
            despite_unknown_resources: has_unknown || self.yes,
        };
        let mut calls = 0;
        let end = || {
            calls += 1;
            async { client.operator_service().end_restore_mode(request.clone()).await }
        };
        let mut response = client.patiently(SUBMIT_PATIENCE, end).await?.into_inner();
        // Just after a failover, a call can end it and yet fail.
        response.was_on |= calls > 1;
        match response.was_on {
            _ if as_json => print_json("EndRestoreModeResponse", &response)?,
            true => say!("Restore mode is off."),
            false => say!("Restore mode was not on."),
        }
        if response.was_on {
            client.see_through().await?;
        }
        Ok(Exit::Done)
    }
}

fn report_begun(
    Restored { is_empty, swept: Swept { unfinished, damaged }, taken_in }: &Restored,
) -> anyhow::Result<()> {
    if *is_empty && taken_in.is_none() {
        remark!(
            "warning: the ledger was empty; if a backup belongs in its place, put it there and run this again"
        );
    }
    if let Some(taken_in) = taken_in {
        say!("Took in {} transactions from the newer ledger.", taken_in.transactions);
        if taken_in.unreadable > 0 || taken_in.is_cut_short {
            let rest = if taken_in.is_cut_short { ", nor could it be listed to the end" } else { "" };
            say!("{} of its transactions could not be read{rest}.", taken_in.unreadable);
        }
    }
    if *damaged > 0 {
        say!("{damaged} unfinished transactions are damaged, and will not be sent; `pubtx list` names them.");
    }
    say!(
        "Restore mode is on. {unfinished} unfinished transactions are looked for, and none is sent until it ends."
    );
    say!("Have callers repeat any intents and cancels that it has forgotten, then run `pubtx restore end`.");
    Ok(())
}

fn unknown_lines(listed: &pb::ListUnknownResourcesResponse) -> Vec<String> {
    let mut lines = Vec::new();
    for place in &listed.places {
        let params: String = place.params.iter().map(|(name, value)| format!(" {name}={value}")).collect();
        lines.push(format!("{}/{} {}{params}:", place.provider, place.target_account, place.operation));
        let resources = place.unknown_resources.iter();
        lines.extend(resources.map(|resource| {
            format!("  unknown: {}, marked {}", resource.provider_resource_id, resource.key)
        }));
        let unnamed = place.unknown_count - place.unknown_resources.len() as i32;
        lines.extend((unnamed > 0).then(|| format!("  and {unnamed} more")));
        lines.extend((!place.problem.is_empty()).then(|| format!("  not fully checked: {}", place.problem)));
    }
    // Several accounts can see the same list.
    let named = Vec::from_iter(listed.places.iter().flat_map(|place| {
        place
            .unknown_resources
            .iter()
            .map(|resource| (&place.provider, &resource.provider_resource_id, &resource.key))
    }));
    let repeats = (named.len() - BTreeSet::from_iter(&named).len()) as i32;
    let unknown = listed.places.iter().map(|place| place.unknown_count).sum::<i32>() - repeats;
    if listed.places_tried > 0 {
        lines.push(format!(
            "Lists tried: {}. Marked resources that the ledger does not know: {unknown}.",
            listed.places_tried
        ));
    }
    lines.extend(listed.truncated.then(|| "Only the lists of the newest transactions were tried.".into()));
    lines.extend(
        (unknown > 0)
            .then(|| "Each is created again if its caller repeats it after restore mode has ended.".into()),
    );
    lines.iter().map(|line| safe(line)).collect()
}
