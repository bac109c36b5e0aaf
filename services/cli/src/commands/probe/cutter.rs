//! A proxy on loopback, between an adapter and its provider, that loses one of the provider's answers. It knows no
//! protocol: an answer is whatever the provider says after the adapter has spoken.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

/// It stops when dropped.
pub struct Cutter {
    /// In place of the provider's.
    pub base_url: String,
    seen: Arc<Seen>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    answers: AtomicUsize,
    /// How many answers were passed on after the lost one.
    answers_after: AtomicUsize,
}

impl Cutter {
    /// It hangs up in place of the answer of this number, from 1.
    pub async fn start(base_url: &str, lost: usize) -> anyhow::Result<Self> {
        let mut url =
            Url::parse(base_url).ok().filter(Url::has_host).context("base_url is not a URL with a host")?;
        let provider =
            url.socket_addrs(|| None).context("base_url needs a port, and a host that resolves")?;
        let (listener, seen, mut task) =
            (TcpListener::bind("127.0.0.1:0").await?, Arc::<Seen>::default(), JoinSet::new());
        url.set_host(Some("127.0.0.1"))?;
        url.set_port(Some(listener.local_addr()?.port())).ok().context("base_url cannot have a port")?;
        let shared = seen.clone();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((adapter, _)) = listener.accept().await {
                let (provider, seen) = (provider.clone(), shared.clone());
                connections.spawn(async move {
                    relay(adapter, TcpStream::connect(&provider[..]).await?, &seen, lost).await
                });
            }
        });
        let is_bare = url.path() == "/" && !base_url.ends_with('/') && url.query().is_none();
        let base_url = if is_bare { url.as_str().trim_end_matches('/') } else { url.as_str() }.to_owned();
        Ok(Self { base_url, seen, _task: task })
    }

    pub fn answers(&self) -> usize {
        self.seen.answers.load(SeqCst)
    }

    pub fn answers_after_the_loss(&self) -> usize {
        self.seen.answers_after.load(SeqCst)
    }
}

async fn relay(
    mut adapter: TcpStream,
    mut provider: TcpStream,
    seen: &Seen,
    lost: usize,
) -> std::io::Result<()> {
    let (mut asked, mut answered, mut is_due) = (vec![0; 16 << 10], vec![0; 16 << 10], true);
    loop {
        tokio::select! {
            size = adapter.read(&mut asked) => {
                let size @ 1.. = size? else { return Ok(()) };
                provider.write_all(&asked[..size]).await?;
                is_due = true;
            }
            size = provider.read(&mut answered) => {
                let size @ 1.. = size? else { return Ok(()) };
                match std::mem::take(&mut is_due).then(|| seen.answers.fetch_add(1, SeqCst) + 1) {
                    Some(number) if number == lost => return Ok(()),
                    Some(number) if number > lost => _ = seen.answers_after.fetch_add(1, SeqCst),
                    _ => {}
                }
                adapter.write_all(&answered[..size]).await?;
            }
        }
    }
}
