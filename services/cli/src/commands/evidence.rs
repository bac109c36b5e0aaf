use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use pubtx_client::Client;
use pubtx_config::ByteCount;
use pubtx_proto as pb;
use tokio::io::AsyncWriteExt;

use crate::destination::{Destination, Session};
use crate::output::{Exit, print_json, print_table, remark, safe, say};
use crate::{names, show};

#[derive(Args)]
pub struct Evidence {
    /// A transaction's id, or an intent id
    id: String,
    /// Save its files in this folder
    #[arg(long, value_name = "FOLDER")]
    save_files: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

impl Evidence {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.show(client).await).await
    }

    async fn show(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let evidence = fetch(client, &names::transaction_id(client, &self.id).await?).await?;
        if self.destination.json() {
            print_json("GetEvidenceResponse", &evidence)?;
        } else {
            show_request(&evidence)?;
            show_readings(&evidence)?;
        }
        if let Some((folder, transaction)) = self.save_files.as_deref().zip(evidence.transaction.as_ref()) {
            save_files(client, transaction, folder).await?;
        }
        Ok(Exit::Done)
    }
}

pub(super) async fn fetch(client: &Client, id: &str) -> Result<pb::GetEvidenceResponse, tonic::Status> {
    Ok(client
        .publish_service()
        .get_evidence(pb::GetEvidenceRequest { publish_transaction_id: id.to_owned() })
        .await?
        .into_inner())
}

pub(super) fn show_request(evidence: &pb::GetEvidenceResponse) -> anyhow::Result<()> {
    let one = evidence.transaction.clone().unwrap_or_default();
    say!(
        "== {}\n   {}",
        show::headline(&one),
        safe(&format!(
            "{} from {}, as {}/{}",
            one.publish_intent_id, one.caller, one.provider, one.target_account
        ))
    );
    for (name, file) in &one.files {
        say!(
            "   {}",
            safe(&format!(
                "file {name}: {} ({}, {})",
                file.name,
                ByteCount(file.size().unsigned_abs()),
                file.digest
            ))
        );
    }
    for remark in pubtx_words::request_remarks(evidence) {
        say!("   {}", safe(&remark));
    }
    if !evidence.payload.is_empty() && !one.is_withdrawal() {
        say!("\nPayload:\n{}", safe(&evidence.payload));
    }
    if let Some(request) = &evidence.request {
        say!("\nRequest:");
        show::preview(request, false)?;
    }
    Ok(())
}

fn show_readings(evidence: &pb::GetEvidenceResponse) -> anyhow::Result<()> {
    for answer in evidence.transaction.iter().flat_map(pubtx_words::answers) {
        say!("\n{}", safe(&answer));
    }
    if let Some(snapshot) = evidence.transaction.as_ref().and_then(|one| one.read_back_snapshot.as_ref()) {
        say!("\nRead-back:\n{}\n", safe(snapshot.body.trim()));
        show::checks(&snapshot.checks)?;
    }
    if evidence.related_resources.is_empty() {
        return Ok(());
    }
    let row = |related: &pb::RelatedResource| {
        vec![
            if related.look_alike { "look-alike" } else { "copy" }.into(),
            related.provider_resource_id.clone(),
            related.url.clone(),
        ]
    };
    say!("\nAt the provider:");
    print_table("  ", &[], evidence.related_resources.iter().map(row))
}

pub(super) async fn save_files(
    client: &Client,
    transaction: &pb::Transaction,
    folder: &Path,
) -> anyhow::Result<()> {
    for (place, (name, file)) in transaction.files.iter().enumerate() {
        // A file's name is its caller's text, and must not lead out of the folder.
        let plain =
            file.name.replace(|letter: char| !(letter.is_alphanumeric() || "-_.".contains(letter)), "_");
        let path = folder.join(format!(
            "{}-{}-{}",
            safe(&transaction.publish_transaction_id),
            place + 1,
            &plain[plain.ceil_char_boundary(plain.len().saturating_sub(200))..]
        ));
        let request = pb::DownloadFileRequest {
            publish_transaction_id: transaction.publish_transaction_id.clone(),
            file: name.clone(),
        };
        let mut chunks = client.publish_service().download_file(request).await?.into_inner();
        let save = async {
            tokio::fs::create_dir_all(folder).await?;
            let mut saved = tokio::fs::File::create(&path).await?;
            while let Some(response) = chunks.message().await? {
                saved.write_all(&response.chunk).await?;
            }
            anyhow::Ok(saved.flush().await?)
        };
        save.await.with_context(|| format!("cannot save {}", path.display()))?;
        remark!("Saved {}.", safe(&path.display().to_string()));
    }
    Ok(())
}
