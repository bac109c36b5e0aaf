//! A PostgreSQL primary with an asynchronous standby, behind one address, as a managed database has them.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16};

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::{run, until};

/// Passes TCP on to a port. While it is frozen it drops what it is given, and opens no connection: PostgreSQL would
/// wait a minute for that one's first packet before it shuts down.
struct Relay {
    port: u16,
    to: AtomicU16,
    is_frozen: AtomicBool,
}

impl Relay {
    async fn start(to: u16) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Self {
            port: listener.local_addr().unwrap().port(),
            to: to.into(),
            is_frozen: false.into(),
        });
        let shared = relay.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                if shared.is_frozen.load(SeqCst) {
                    continue;
                }
                let Ok(far) = TcpStream::connect(("127.0.0.1", shared.to.load(SeqCst))).await else {
                    continue;
                };
                let _ = (near.set_nodelay(true), far.set_nodelay(true));
                let ((near_in, near_out), (far_in, far_out)) = (near.into_split(), far.into_split());
                tokio::spawn(shared.clone().pump(near_in, far_out));
                tokio::spawn(shared.clone().pump(far_in, near_out));
            }
        });
        relay
    }

    async fn pump(self: Arc<Self>, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            if !self.is_frozen.load(SeqCst) && to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
    }
}

/// Below the range that the system hands out, so that no client's connection takes it meanwhile.
fn free_port() -> u16 {
    let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10_000..20_000)).find(is_free).unwrap()
}

/// Each server's data is in a folder that is named after its port.
pub struct Cluster {
    pub url: String,
    folder: TempDir,
    primary: u16,
    standby: u16,
    front: Arc<Relay>,
    log: Arc<Relay>,
    pooler: Option<Child>,
}

impl Cluster {
    /// A pooler keeps its clients' connections through a failover.
    pub async fn start(is_pooled: bool) -> Self {
        let folder =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o777)).tempdir().unwrap();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
        let primary = free_port();
        let (front, log) = (Relay::start(primary).await, Relay::start(primary).await);
        let url = format!("postgres://postgres@127.0.0.1:{}/postgres", front.port);
        let mut cluster = Self { url, folder, primary, standby: 0, front, log, pooler: None };
        cluster.shell(&format!("initdb -D {primary} -U postgres -A trust -E UTF8 -N")).await;
        cluster.start_server(primary).await;
        cluster.add_standby().await;
        if is_pooled {
            cluster.start_pooler().await;
        }
        cluster
    }

    fn command(&self, script: &str) -> Command {
        // PostgreSQL does not run as root.
        let is_root = self.folder.path().metadata().unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "setpriv" } else { "env" });
        command.args(
            is_root
                .then_some(["--reuid=postgres", "--regid=postgres", "--init-groups"])
                .into_iter()
                .flatten(),
        );
        command.args([
            "sh",
            "-ec",
            &format!("PATH=${{PG_BIN:-$(pg_config --bindir)}}:$PATH:/usr/sbin; {script}"),
        ]);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    async fn shell(&self, script: &str) -> String {
        run(self.command(script)).await.ends(0).trim().to_owned()
    }

    async fn start_server(&self, port: u16) {
        self.shell(&format!(
            "pg_ctl -D {port} -w -l {port}.log -o \"-h 127.0.0.1 -p {port} -k '' -N 200\" start"
        ))
        .await;
    }

    async fn start_pooler(&mut self) {
        let port = free_port();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\nserver_login_retry = 1\n",
            self.front.port
        );
        std::fs::write(self.folder.path().join("pooler.ini"), settings).unwrap();
        self.pooler = Some(self.command("exec pgbouncer pooler.ini 2>pooler.log").spawn().unwrap());
        until("the pooler listens", async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        self.url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    }

    pub async fn add_standby(&mut self) {
        self.standby = free_port();
        self.log = Relay::start(self.primary).await;
        let source = format!("postgres://postgres@127.0.0.1:{}", self.log.port);
        self.shell(&format!("pg_basebackup -D {} -d {source} -R -c fast -N", self.standby)).await;
        self.start_server(self.standby).await;
    }

    async fn ask(&self, port: u16, query: &str) -> String {
        self.shell(&format!("psql -qAt postgres://postgres@127.0.0.1:{port}/postgres -c \"{query}\"")).await
    }

    /// The standby gets all that has been committed, and nothing more.
    pub async fn fall_behind(&self) {
        let position = self.ask(self.primary, "SELECT pg_current_wal_flush_lsn()").await;
        let has_it = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
        until("the standby has caught up", async || self.ask(self.standby, &has_it).await == "t").await;
        self.log.is_frozen.store(true, SeqCst);
    }

    /// Unless the standby has fallen behind, the primary hands over all its commits first.
    pub async fn fail_over(&mut self) {
        let how = if self.log.is_frozen.load(SeqCst) { "immediate" } else { "fast" };
        let (old, new) = (self.primary, self.standby);
        self.shell(&format!("pg_ctl -D {old} -m {how} stop; rm -r {old}; pg_ctl -D {new} -w promote")).await;
        self.primary = new;
        self.front.to.store(new, SeqCst);
    }

    /// Stops the primary, runs a script in which `$data` is its folder, and starts it again.
    pub async fn while_stopped(&self, script: &str) {
        self.shell(&format!("data={}; pg_ctl -D $data -m fast stop; {script}", self.primary)).await;
        self.start_server(self.primary).await;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(pooler) = &mut self.pooler {
            let _ = (pooler.kill(), pooler.wait());
        }
        for port in [self.primary, self.standby] {
            let _ = self.command(&format!("pg_ctl -D {port} -m immediate stop")).output();
        }
    }
}
