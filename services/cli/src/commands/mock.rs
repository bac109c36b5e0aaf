use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use pubtx_contract::Span;
use pubtx_http::play::Player;
use pubtx_mock::{Conditions, KEYED_PROFILE, LISTED_PROFILE, MEDIA_PROFILE, MockProvider, StandIn};

use super::profiles;
use crate::output::{Exit, remark, safe, say};
use crate::terminal::stop_signal;
use pubtx_rig::MockSetup;

const ROUTES: &str = r#"Routes (the account NAME sends `Authorization: Bearer secret-of-NAME`):
  POST /keyed/BOARD/posts       stores a JSON object, and honours Idempotency-Key
  POST /listed/BOARD/posts      the same, but ignores the key
  POST /media/BOARD/posts       as keyed, and a post shows its url
  POST /media/BOARD/images      keeps the body's size and sha256, on the board BOARD/images
  GET  /STYLE/BOARD/posts[/ID]  the list, or one post
  GET  /_mock/posts?board=      what it really created
  GET  /_mock/requests?board=   what it has received
  PUT  /_mock/boards/BOARD      scripts faults: {"creates": ["lose_response", {"status": {"status": 429}}]}
  PUT  /_mock/conditions        {"fault_rate": 0.3, "seed": 1, "latency_ms": 0, "lag_ms": 0, "down": false}
  POST /_mock/reset             forgets posts, keys and scripts

With --profile or --upstream only the routes under /_mock are its own. A board is then an operation or a path, and * is any."#;

/// Few reads, so that what will be held is held within a test's patience.
const PLAYED_BUDGET: &str = "budget = { initial_backoff = \"50ms\", max_backoff = \"1s\", max_reads = 12 }\n";

#[derive(Args)]
#[command(after_help = ROUTES)]
pub struct Mock {
    /// Where to listen; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Play the provider that this built-in profile, or this file, describes
    #[arg(long, value_name = "NAME_OR_FILE")]
    profile: Option<String>,
    /// With --profile: whose any secret is, apart from secret-of-NAME. --write-config always uses alice
    #[arg(
        long,
        value_name = "ID",
        default_value = "alice",
        requires = "profile",
        conflicts_with = "write_config"
    )]
    account_id: String,
    /// Pass requests on to this server, such as a sandbox
    #[arg(long, value_name = "URL", conflicts_with_all = ["profile", "write_config"], value_parser = parse_upstream)]
    upstream: Option<String>,
    /// The share of requests that meet a seeded fault, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_parser = parse_share)]
    fault_rate: f64,
    /// Picks which requests those are
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How long a create takes
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    latency: Span,
    /// How far the list trails a write
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    lag: Span,
    /// Write a pubtx.toml into this folder, with the profile's provider or else `keyed`, `listed` and `media`
    #[arg(long, value_name = "DIR")]
    write_config: Option<PathBuf>,
    /// The gRPC address to put into that config
    #[arg(long, default_value = "127.0.0.1:50051", requires = "write_config")]
    pubtx_listen: SocketAddr,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1")
}

fn parse_upstream(text: &str) -> Result<String, &'static str> {
    pubtx_http::is_base_url(text)
        .then(|| text.trim().to_owned())
        .ok_or("write it like https://sandbox.example.com")
}

impl Mock {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let stop = stop_signal()?;
        let played = self.profile.as_deref().map(profiles::load_named).transpose()?;
        let stand_in = match (&played, &self.upstream) {
            (Some((_, profile)), _) => {
                let player = Player::new(profile);
                for (name, cause) in player.unplayable().iter() {
                    remark!("It cannot play {}: {cause}.", safe(name));
                }
                anyhow::ensure!(
                    !player.operations().is_empty(),
                    "it can play none of the operations; use --upstream with a sandbox"
                );
                Some(StandIn::playing(player, &self.account_id))
            }
            (None, Some(url)) => Some(StandIn::before(url, Default::default(), None)?),
            (None, None) => None,
        };
        let provider = MockProvider::start_on(self.listen, stand_in)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let (latency_ms, lag_ms) =
            (self.latency.as_millis().unsigned_abs(), self.lag.as_millis().unsigned_abs());
        provider.set_conditions(Conditions {
            fault_rate: self.fault_rate,
            seed: self.seed,
            latency_ms,
            lag_ms,
            down: false,
        });
        if let Some(folder) = &self.write_config {
            let head =
                format!("server.listen = \"{}\"\nledger.url = \"sqlite://pubtx.db\"\n", self.pubtx_listen);
            let budget = "budget = { initial_backoff = \"50ms\", max_backoff = \"1s\" }\n";
            let setup = MockSetup::new(folder, provider.url(), head)?;
            let setup = match played
                .as_ref()
                .zip(self.profile.as_deref().and_then(|name| Path::new(name).file_stem()?.to_str()))
            {
                Some(((text, profile), name)) => setup.played(name, text, profile, PLAYED_BUDGET)?,
                None => setup
                    .provider("keyed", KEYED_PROFILE, budget)?
                    .provider("listed", LISTED_PROFILE, budget)?
                    .provider("media", MEDIA_PROFILE, budget)?,
            };
            setup.write()?;
        }
        say!("{}", provider.url());
        stop.await;
        Ok(Exit::Done)
    }
}
