//! The real server, a real ledger and the mock provider in one process.

mod images;
mod practice;
mod stories;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use futures_util::future::try_join_all;
use pubtx_client::Client;
use pubtx_mock::{Conditions, Fault, Kind, MockProvider, Script};
use pubtx_orchestrator::{Config, Server};
use pubtx_proto as pb;

use self::practice::Tokens;
use self::stories::Story;
use crate::output::{Exit, print_table, safe, say, shell_word};
use crate::show;
use crate::terminal::stop_signal;
use pubtx_rig::{MockSetup, post};

const TEXT: &str = "Version 2.0 is out.";
const PATIENCE: Duration = Duration::from_secs(60);
/// With `--serve`: a burst at once, then a trickle that ends after about an hour.
const BURST: u32 = 60;
const TRAFFIC: u32 = 3600;

#[derive(Args)]
pub struct Demo {
    /// Keep running afterwards, with some traffic, and print commands to try
    #[arg(long)]
    serve: bool,
    /// With --serve: the gRPC address
    #[arg(long, default_value = "127.0.0.1:50051", requires = "serve")]
    listen: SocketAddr,
    /// With --serve: the console's address
    #[arg(long, default_value = "127.0.0.1:9464", requires = "serve")]
    http_listen: SocketAddr,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let (stop, folder, provider) = (stop_signal()?, tempfile::tempdir()?, MockProvider::start().await?);
        let addresses = if self.serve {
            format!("listen = \"{}\", http_listen = \"{}\"", self.listen, self.http_listen)
        } else {
            "listen = \"127.0.0.1:0\"".into()
        };
        let (tokens, callers) = Tokens::write(folder.path())?;
        let head = format!("server = {{ {addresses} }}\nledger.url = \"sqlite://pubtx.db\"\n{callers}");
        let config = stories::add_providers(MockSetup::new(folder.path(), provider.url(), head)?)?.write()?;
        let (server, address, http_address) = Server::start(Config::load(&config)?).await?;
        let client = Client::builder(address.to_string()).token(&tokens.oncall).connect().await?;
        let play = async {
            let held = tell_stories(&client, &provider).await?;
            if self.serve {
                let newsroom = Client::builder(address.to_string()).token(&tokens.newsroom).connect().await?;
                practice::fill(&newsroom, &client, &provider).await?;
                print_suggestions(
                    address,
                    http_address.unwrap_or(address),
                    &tokens.oncall,
                    &provider,
                    &held,
                )?;
                make_traffic(&client, &provider).await?;
                std::future::pending().await
            }
            anyhow::Ok(())
        };
        let outcome = tokio::select! {
            outcome = play => outcome,
            () = stop => Ok(()),
        };
        drop(client);
        server.shut_down().await?;
        outcome.map(|()| Exit::Done)
    }
}

/// Returns the id of the AMBIGUOUS transaction.
async fn tell_stories(client: &Client, provider: &MockProvider) -> anyhow::Result<String> {
    say!("Publishing over gRPC to a provider that misbehaves on purpose.");
    let stories = stories::all();
    let outcomes = try_join_all(stories.iter().map(|story| {
        provider.script(story.name, Script::creates(story.faults.clone()));
        client.publish(post(story.provider, story.name, story.name, TEXT), PATIENCE)
    }))
    .await?;

    let (mut summary, mut ambiguous) = (Vec::new(), String::new());
    for (number, (story, outcome)) in (1..).zip(stories.iter().zip(&outcomes)) {
        let transaction = outcome.transaction();
        say!("\n{number}. {}", story.title);
        let (creates, posts) = tell(client, provider, story, transaction).await?;
        summary.push(vec![
            story.title.into(),
            transaction.state().name().into(),
            creates.to_string(),
            posts.to_string(),
        ]);
        if transaction.state() == pb::State::Ambiguous {
            ambiguous.clone_from(&transaction.publish_transaction_id);
        }
    }
    say!("\n{}. The first intent's id is used again, for another text", stories.len() + 1);
    let refusal = client
        .publish_service()
        .publish(post("keyed", "replayed", "replayed", "Version 3.0 is out."))
        .await
        .err();
    let refusal =
        refusal.filter(|status| pubtx_client::error_reason(status).as_deref() == Some("DUPLICATE_BLOCKED"));
    let refusal = anyhow::Context::context(refusal, "a changed repeat was not refused")?;
    say!("  pubtx says:    {}: {}", Exit::Held.paint("DUPLICATE_BLOCKED"), safe(refusal.message()));
    say!("  provider has:  {} post, as before", provider.posts_on("replayed").len());
    say!("\n{}. A post with two images, where an upload's answer and the post's are lost", stories.len() + 2);
    images::tell(client, provider).await?;
    print_table("", &["STORY", "PUBTX SAYS", "CREATES RECEIVED", "POSTS HELD"], summary)?;
    Ok(ambiguous)
}

/// Holds pubtx's account against the provider's own, and returns the provider's counts.
async fn tell(
    client: &Client,
    provider: &MockProvider,
    story: &Story,
    transaction: &pb::Transaction,
) -> anyhow::Result<(usize, usize)> {
    show::timeline(&show::history(client, &transaction.publish_transaction_id).await?.entries)?;
    let (state, posts) = (transaction.state(), provider.posts_on(story.name));
    let creates =
        provider.received(Kind::Create).iter().filter(|request| request.board == story.name).count();
    let promise = if state == pb::State::Verified {
        format!(" (provider_exactly_once {})", transaction.provider_exactly_once)
    } else {
        String::new()
    };
    say!(
        "  pubtx says:    {}{promise}: {}",
        Exit::of(transaction).paint(state.name()),
        safe(&transaction.summary)
    );
    let held: Vec<_> = posts.iter().map(|post| safe(&post.json)).collect();
    say!("  provider has:  {}", if held.is_empty() { "nothing".into() } else { held.join(" and ") });
    ensure!(
        (state, posts.len()) == (story.ends, story.posts),
        "this story should end {} with {} posts",
        story.ends.name(),
        story.posts
    );
    Ok((creates, posts.len()))
}

fn print_suggestions(
    address: SocketAddr,
    http_address: SocketAddr,
    token: &str,
    provider: &MockProvider,
    held: &str,
) -> anyhow::Result<()> {
    let program = shell_word(&std::env::args().next().unwrap_or("pubtx".into()));
    let found = provider.posts_on("ambiguous").first().map_or(0, |post| post.id);
    say!("\nStill running; Ctrl-C stops it and deletes its ledger.");
    say!("Console: http://{http_address}\nSign in with the token {token}");
    say!(
        "\nIn another terminal:\n  export PUBTX_SERVER={address} PUBTX_TOKEN={token}\n  {program} status\n  {program} explain {held}"
    );
    say!("  curl '{}/_mock/posts?board=ambiguous'", provider.url());
    say!("  {program} resolve bind {held} --resource-id {found} --note 'found it by hand'");
    say!(
        r#"  {program} publish keyed/alice post --intent hello-1 --param board=news --payload '{{"text": "Hello"}}'"#
    );
    Ok(())
}

async fn make_traffic(client: &Client, provider: &MockProvider) -> anyhow::Result<()> {
    provider.set_conditions(Conditions { fault_rate: 0.12, seed: 1, ..Conditions::default() });
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..TRAFFIC {
        let (name, target) = (
            format!("bulletin-{number}"),
            random.choice(["keyed", "keyed", "listed", "listed", "blind"]).unwrap_or("keyed"),
        );
        if random.u8(..25) == 0 {
            provider.script(&name, Script::creates([Fault::status(400)]));
        }
        client.publish(post(target, &name, &name, &format!("Bulletin {number}")), Duration::ZERO).await?;
        if number >= BURST {
            let swell = 1.0 + 0.5 * (f64::from(number) / 90.0).sin();
            tokio::time::sleep(Duration::from_secs_f64(2.0 * swell * random.f64())).await;
        }
    }
    Ok(())
}
