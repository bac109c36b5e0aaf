use std::path::PathBuf;

use clap::{ArgGroup, Args};

use pubtx_proto as pb;

use crate::arguments::{Target, parse_pair, unique_pairs};
use crate::destination::{Mode, Session};
use crate::files;
use crate::output::Exit;
use crate::send_options::SendOptions;

#[derive(Args)]
#[command(group(ArgGroup::new("content").required(true).multiple(true).args(["payload", "payload_file", "file"])))]
pub struct Publish {
    /// Where to publish
    #[arg(value_name = "PROVIDER/ACCOUNT", value_parser = Target::parse_account)]
    target: Target,
    /// An operation of the provider's profile
    operation: String,
    /// One id per approved decision; the same id again never publishes twice
    #[arg(long, value_name = "ID")]
    intent: String,
    /// A value for one of the operation's placeholders; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    param: Vec<(String, String)>,
    /// The payload
    #[arg(long, value_name = "JSON", conflicts_with = "payload_file")]
    payload: Option<String>,
    /// A file with the payload, or - for standard input
    #[arg(long, value_name = "FILE")]
    payload_file: Option<PathBuf>,
    /// A file to upload, under the name that the operation gives it; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_pair)]
    file: Vec<(String, String)>,
    /// With --config: no other ledger has published this intent, so do not look for it first
    #[arg(long, requires = "config")]
    new_ledger: bool,
    #[command(flatten)]
    options: SendOptions,
}

impl Publish {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let payload = files::payload(self.payload, self.payload_file.as_deref())?;
        let (paths, options) = (unique_pairs("--file", &self.file)?, &self.options);
        let request = pb::PublishRequest {
            publish_intent_id: self.intent,
            provider: self.target.provider,
            target_account: self.target.account,
            operation: self.operation,
            params: unique_pairs("--param", &self.param)?,
            payload,
            ..options.request()?
        };
        let publish = async |client: &Session| {
            let mut request = request.clone();
            for (name, path) in &paths {
                let file = if options.dry_run {
                    files::describe(path.as_ref())?
                } else {
                    files::upload(client, path.as_ref()).await?
                };
                request.files.insert(name.clone(), file);
            }
            request.after.retain(|_| !(options.dry_run && options.destination.has_own_server()));
            options.send(client, request).await
        };
        let mode =
            if options.dry_run { Mode::Preview } else { Mode::Publish { is_new_ledger: self.new_ledger } };
        options.destination.with_session(mode, publish).await
    }
}
