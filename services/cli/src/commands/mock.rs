use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use pubtx_contract::Span;
use pubtx_mock::{Conditions, KEYED_PROFILE, LISTED_PROFILE, MEDIA_PROFILE, MockProvider};

use crate::output::{Exit, say};
use crate::terminal::stop_signal;
use pubtx_rig::MockSetup;

const ROUTES: &str = r#"Routes (the account NAME sends `Authorization: Bearer secret-of-NAME`):
  POST /keyed/BOARD/posts       stores a JSON object, and honours Idempotency-Key
  POST /listed/BOARD/posts      the same, but ignores the key
  POST /media/BOARD/posts       as keyed, and a post shows its url
  POST /media/BOARD/images      keeps the body's size and sha256, on the board BOARD/images
  GET  /STYLE/BOARD/posts[/ID]  the list, or one post
  GET  /_mock/posts?board=      what it really created
  PUT  /_mock/boards/BOARD      scripts faults: {"creates": ["lose_response", {"status": {"status": 429}}]}
  PUT  /_mock/conditions        {"fault_rate": 0.3, "seed": 1, "latency_ms": 0, "lag_ms": 0, "down": false}
  POST /_mock/reset             forgets posts, keys and scripts"#;

#[derive(Args)]
#[command(after_help = ROUTES)]
pub struct Mock {
    /// Where to listen; port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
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
    /// Write a pubtx.toml with the providers `keyed`, `listed` and `media` into this folder
    #[arg(long, value_name = "DIR")]
    write_config: Option<PathBuf>,
    /// The gRPC address to put into that config
    #[arg(long, default_value = "127.0.0.1:50051", requires = "write_config")]
    pubtx_listen: SocketAddr,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1")
}

impl Mock {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let stop = stop_signal()?;
        let provider = MockProvider::start_on(self.listen)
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
            setup
                .provider("keyed", KEYED_PROFILE, budget)?
                .provider("listed", LISTED_PROFILE, budget)?
                .provider("media", MEDIA_PROFILE, budget)?
                .write()?;
        }
        say!("{}", provider.url());
        stop.await;
        Ok(Exit::Done)
    }
}
