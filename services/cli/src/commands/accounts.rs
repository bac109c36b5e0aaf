use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_proto::account::Health;
use pubtx_words as words;

use crate::arguments::Target;
use crate::destination::{Destination, Mode, Session};
use crate::files;
use crate::output::{Exit, print_json, print_table, safe, say};

/// More than the server takes, so that a secret that is too long is refused there, and never stored cut short.
const MAX_READ_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct Accounts {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add an account, or give it a new secret; always safe to repeat
    Put(Put),
    /// List a provider's stored accounts, by name
    List(List),
    /// Erase an account's secret; its unfinished transactions are held
    Delete {
        /// The stored account
        #[arg(value_name = "PROVIDER/ACCOUNT", value_parser = Target::parse_account)]
        target: Target,
        #[command(flatten)]
        destination: Destination,
    },
    /// Seal every stored secret anew, under the first of the server's keys
    ///
    /// It is for operators.
    Rekey(Destination),
}

#[derive(Args)]
struct Put {
    /// The provider, and a name for the account
    #[arg(value_name = "PROVIDER/ACCOUNT", value_parser = Target::parse_account)]
    target: Target,
    /// What a read-back must show as the resource's account
    #[arg(long)]
    id: String,
    /// A file with the secret or refresh token, or - for standard input
    #[arg(long, value_name = "FILE", default_value = "-")]
    secret_file: PathBuf,
    /// The account's own server, which the provider's account_urls must allow
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Also retry its holds of kind SPENT, as after a refused secret or a spent budget
    #[arg(long)]
    resume_held: bool,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Args)]
struct List {
    /// A configured provider
    provider: String,
    /// Only those whose users have to connect them again
    #[arg(long)]
    needs_credential: bool,
    /// Keep running, and show each that comes to need a credential
    #[arg(long, requires = "needs_credential")]
    watch: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Accounts {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self.action {
            Action::Put(put) => put.run().await,
            Action::List(list) => {
                list.destination
                    .operate(async |client: &Session| list.show(client).await.map(|()| Exit::Done))
                    .await
            }
            Action::Delete { target: Target { provider, account }, destination } => {
                let request = pb::DeleteAccountRequest { provider, target_account: account };
                let delete = async |session: &Session| {
                    session.account_service().delete_account(request.clone()).await?;
                    say!(
                        "{}",
                        if destination.json() {
                            "{}"
                        } else {
                            "Deleted. Its unfinished transactions will be held."
                        }
                    );
                    Ok(Exit::Done)
                };
                destination.with_session(Mode::Own, delete).await
            }
            Action::Rekey(destination) => {
                destination
                    .operate(async |client: &Session| {
                        rekey(client, destination.json()).await.map(|()| Exit::Done)
                    })
                    .await
            }
        }
    }
}

fn read_secret(path: &Path) -> anyhow::Result<String> {
    let is_piped = path == Path::new("-");
    // Typed in, it would stay on the screen.
    ensure!(!(is_piped && std::io::stdin().is_terminal()), "pipe the secret in, or pass --secret-file");
    // The error does not name the file, since that may be the secret itself, given by mistake.
    Ok(pubtx_config::decode_text(files::read_up_to(path, MAX_READ_BYTES)?)?)
}

impl Put {
    async fn run(self) -> anyhow::Result<Exit> {
        let request = pb::PutAccountRequest {
            provider: self.target.provider,
            target_account: self.target.account,
            id: self.id,
            secret: read_secret(&self.secret_file).context("cannot read the secret")?,
            base_url: self.base_url.unwrap_or_default(),
            resume_held: self.resume_held,
        };
        let put = async |session: &Session| {
            let put = session.account_service().put_account(request.clone()).await?.into_inner();
            show(put.account.as_slice(), self.destination.json(), true).map(|()| Exit::Done)
        };
        self.destination.with_session(Mode::Own, put).await
    }
}

impl List {
    async fn show(&self, client: &Client) -> anyhow::Result<()> {
        let (mut service, as_json) = (client.account_service(), self.destination.json());
        if self.watch {
            let mut stream = service
                .watch_accounts(pb::WatchAccountsRequest { provider: self.provider.clone() })
                .await?
                .into_inner();
            while let Some(next) = stream.message().await? {
                show(next.account.as_slice(), as_json, false)?;
            }
            return Ok(());
        }
        let health = if self.needs_credential { Health::NeedsCredential } else { Health::Unspecified }.into();
        let mut request = pb::ListAccountsRequest {
            provider: self.provider.clone(),
            health,
            page_size: 1000,
            page_token: String::new(),
        };
        loop {
            let page = service.list_accounts(request.clone()).await?.into_inner();
            show(&page.accounts, as_json, request.page_token.is_empty())?;
            if page.next_page_token.is_empty() {
                return Ok(());
            }
            request.page_token = page.next_page_token;
        }
    }
}

fn show(accounts: &[pb::Account], as_json: bool, has_heading: bool) -> anyhow::Result<()> {
    if as_json {
        return accounts.iter().try_for_each(|account| print_json("Account", account));
    }
    let row = |account: &pb::Account| {
        vec![
            format!("{}/{}", account.provider, account.target_account),
            account.id.clone(),
            account.health().name().to_owned(),
            words::timestamp(account.update_time, "%F %T UTC"),
            format!("{} {}", account.base_url, account.explanation).trim().to_owned(),
        ]
    };
    print_table(
        "",
        if has_heading { &["ACCOUNT", "ID", "HEALTH", "CHANGED", ""] } else { &[] },
        accounts.iter().map(row),
    )
}

async fn rekey(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let mut total = pb::RekeySecretsResponse::default();
    loop {
        let request = pb::RekeySecretsRequest { page_token: total.next_page_token.clone() };
        let page = client.operator_service().rekey_secrets(request).await?.into_inner();
        total.resealed_count += page.resealed_count;
        total.unopened.extend(page.unopened);
        total.next_page_token = page.next_page_token;
        if total.next_page_token.is_empty() {
            break;
        }
    }
    if as_json {
        print_json("RekeySecretsResponse", &total)?;
    } else {
        say!("Sealed {} secrets and tokens under the first key.", total.resealed_count);
    }
    let first = total.unopened[..total.unopened.len().min(10)].join(", ");
    ensure!(
        total.unopened.is_empty(),
        "no key opens {} others, such as those of {}; keep the old keys",
        total.unopened.len(),
        safe(&first)
    );
    Ok(())
}
