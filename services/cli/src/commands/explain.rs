use clap::Args;
use pubtx_orchestrator::describe;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action;

use crate::connection::Connection;
use crate::output::{Exit, print_json, print_table, safe, say};
use crate::show;

#[derive(Args)]
pub struct Explain {
    /// The transaction's id
    id: String,
    #[command(flatten)]
    connection: Connection,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let client = self.connection.open().await?;
        let history = show::history(&client, &self.id).await?;
        if self.connection.json {
            return print_json("GetHistoryResponse", &history).map(|()| Exit::Done);
        }
        let transaction = history.transaction.clone().unwrap_or_default();
        show::transaction(&transaction, false)?;
        if let Some(notice) = describe::fruitless_retry(&transaction, &history.entries) {
            say!("\n{notice}");
        }
        let request = pb::GetPublicationRequest { publish_transaction_id: self.id.clone() };
        let steps = match client.publish_service().get_publication(request).await {
            // The first release has no publications.
            Err(status) if status.code() == tonic::Code::Unimplemented => Vec::new(),
            answer => answer?.into_inner().steps,
        };
        if steps.len() > 1 {
            say!("\nIts publication:");
            show::steps(&steps)?;
        }
        say!("\nTimeline, from {}:", describe::timestamp(transaction.create_time, "%F %T UTC"));
        show::timeline(&history.entries)?;
        if let Some(snapshot) = &transaction.read_back_snapshot {
            say!("\nRead-back, by {}:", safe(&transaction.verification_method));
            show::checks(&snapshot.checks)?;
            if snapshot
                .checks
                .iter()
                .any(|check| !check.passed && check.expected.is_empty() && check.observed.is_empty())
            {
                say!(
                    "\nThe values are shown by: pubtx evidence {}",
                    safe(&transaction.publish_transaction_id)
                );
            }
        }
        if !history.trace_url.is_empty() {
            say!("\nTrace: {}", safe(&history.trace_url));
        }
        if let Some(detection) =
            transaction.duplicate_detection.as_ref().filter(|detection| !detection.key.is_empty())
        {
            say!("\nIts key or marker at the provider: {}", safe(&detection.key));
        }
        let (risky, safe): (Vec<_>, Vec<_>) =
            history.allowed_actions().partition(|action| *action == Action::ConfirmAbsent);
        print_commands("Safe next, as none can duplicate it:", &safe, &transaction)?;
        if transaction.effect() != pb::Effect::None {
            print_commands("Only after looking at the provider:", &risky, &transaction)?;
        }
        Ok(Exit::Done)
    }
}

fn print_commands(heading: &str, actions: &[Action], transaction: &pb::Transaction) -> anyhow::Result<()> {
    if actions.is_empty() {
        return Ok(());
    }
    say!("\n{heading}");
    let row = |action: &Action| {
        let (name, extra) = (
            action.name().to_lowercase().replace('_', "-"),
            if *action == Action::Bind { " --resource-id ID" } else { "" },
        );
        let command = if *action == Action::Approve { name } else { format!("resolve {name}") };
        vec![
            format!("pubtx {command} {}{extra} --note \"…\"", transaction.publish_transaction_id),
            format!("# {}", describe::purpose(*action)),
        ]
    };
    print_table("  ", &[], actions.iter().map(row))
}
