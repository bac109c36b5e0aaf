//! Notices that PostgreSQL has lost commits. Each process counts its commits in the ledger, and remembers the last that
//! was acknowledged. The ledger records its server, and takes no commit on another until those processes have been heard.

use std::time::Instant;

use parking_lot::Mutex;
use pubtx_contract::{Span, Time};
use pubtx_engine::{Unavailable, beat_interval};
use pubtx_machine::{Finding, Inquiry, Loss, ServerChange};
use sea_orm::sea_query::Expr;

use crate::Options;
use crate::database::{Database, unavailable};
use crate::queries::controls;
use crate::restores::record_loss;

macro_rules! origin {
    () => {
        "concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), 'ledger_lineage'::regclass::oid)"
    };
}

const ORIGIN: &str = origin!();
/// A server cannot change its timeline or its files without a restart, so this cheap text shows every such change.
pub(super) const SERVER: &str =
    concat!(origin!(), " || '/' || extract(epoch FROM pg_postmaster_start_time())");
/// The control file's own timeline is out of date until the first checkpoint after a promotion.
const TIMELINE: &str =
    "SELECT system_identifier::text, left(pg_walfile_name(pg_current_wal_lsn()), 8) FROM pg_control_system()";
const UNDECIDED: &str =
    "the ledger's server has changed, and the replicas are checking whether it has lost commits";

pub(crate) struct Witness {
    pub id: i64,
    options: Options,
    opened_at: Time,
    memory: Mutex<Memory>,
}

#[derive(Clone)]
struct Memory {
    /// The one that was last checked.
    server: String,
    /// A commit whose answer is lost uses up its number too.
    numbered: i64,
    acknowledged: i64,
    /// The witness that had committed last, with its count. It speaks for a process that may be gone.
    latest: (i64, i64),
    /// When the server that was last checked last answered.
    heard_at: Instant,
}

pub(super) struct Turn {
    pub server: String,
    pub acknowledged: i64,
    pub number: i64,
}

/// What the ledger shows now.
struct Sight {
    server: String,
    recorded_server: Option<String>,
    own_commits: i64,
    has_missing_commit: bool,
    latest: (i64, i64),
}

/// Where the ledger's tables are, as far as the server tells.
struct Place {
    origin: String,
    cluster: Option<String>,
    timeline: Option<String>,
}

impl Place {
    async fn of(database: &Database) -> Result<Self, Unavailable> {
        let origin = database.row(&format!("SELECT {ORIGIN}"), vec![]).await?.unwrap_or_default();
        // Some managed servers refuse these functions. Every change of server then counts as a promotion.
        let (cluster, timeline) = database.row(TIMELINE, vec![]).await.ok().flatten().unwrap_or_default();
        Ok(Self { origin, cluster, timeline })
    }

    fn change_since(&self, before: &Self) -> ServerChange {
        let has_other_cluster =
            self.cluster.as_ref().zip(before.cluster.as_ref()).is_some_and(|(now, then)| now != then);
        if self.origin != before.origin || has_other_cluster {
            ServerChange::Copied
        } else if self.timeline.is_some() && self.timeline == before.timeline {
            ServerChange::Restarted
        } else {
            ServerChange::Promoted
        }
    }
}

pub(crate) fn is_on(server: &str) -> Expr {
    let sql =
        format!("EXISTS (SELECT FROM ledger_lineage WHERE id = 1 AND server = $1 AND server = {SERVER})");
    Expr::cust_with_values(sql, [server])
}

impl Witness {
    /// Waits until it is known whether the ledger is whole.
    pub(super) async fn start(database: &Database, options: &Options) -> Result<Self, Unavailable> {
        let memory = Memory {
            server: String::new(),
            numbered: 0,
            acknowledged: 0,
            latest: (0, 0),
            heard_at: Instant::now(),
        };
        let witness = Self {
            id: fastrand::i64(1..),
            options: options.clone(),
            opened_at: database.now().await?,
            memory: memory.into(),
        };
        if !witness.is_decided(database).await? {
            (options.tell)(&format!("Waiting: {UNDECIDED}."));
            while !witness.is_decided(database).await? {
                tokio::time::sleep((beat_interval(options.lease) / 4).to_std()).await;
            }
        }
        Ok(witness)
    }

    pub async fn check(&self, database: &Database) -> Result<(), Unavailable> {
        if self.is_decided(database).await? { Ok(()) } else { Err(unavailable(UNDECIDED)) }
    }

    pub fn server(&self) -> String {
        self.memory.lock().server.clone()
    }

    pub(super) fn next_commit(&self) -> Turn {
        let mut memory = self.memory.lock();
        memory.numbered += 1;
        Turn { server: memory.server.clone(), acknowledged: memory.acknowledged, number: memory.numbered }
    }

    pub(super) fn acknowledged(&self, number: i64) {
        let mut memory = self.memory.lock();
        memory.acknowledged = number;
        memory.heard_at = Instant::now();
    }

    async fn is_decided(&self, database: &Database) -> Result<bool, Unavailable> {
        let memory = self.memory.lock().clone();
        let sight = self.look(database, &memory).await?;
        let has_moved = sight.recorded_server.as_ref() != Some(&sight.server);
        if has_moved || sight.has_missing_commit {
            // This write comes first, since a standby that is merely behind refuses it.
            let note = "UPDATE ledger_lineage SET next_server = $1, next_seen_at = $2 \
                        WHERE id = 1 AND server <> $1 AND next_server IS DISTINCT FROM $1";
            database
                .row::<i64>(note, vec![(&sight.server).into(), database.now().await?.as_millis().into()])
                .await?;
        }
        if sight.has_missing_commit {
            self.report_missing_commit(database, &memory, has_moved).await?;
            let mut now = self.memory.lock();
            now.latest = sight.latest;
            if now.acknowledged == memory.acknowledged {
                now.acknowledged = now.acknowledged.min(sight.own_commits);
            }
        }
        if has_moved && !self.move_to(database, &sight).await? {
            return Ok(false);
        }
        let mut memory = self.memory.lock();
        memory.server = sight.server;
        memory.latest = sight.latest;
        memory.heard_at = Instant::now();
        Ok(true)
    }

    async fn look(&self, database: &Database, memory: &Memory) -> Result<Sight, Unavailable> {
        let sql = format!(
            "SELECT {SERVER}, (SELECT server FROM ledger_lineage WHERE id = 1), \
                coalesce((SELECT commits FROM ledger_witnesses WHERE id = $1), 0), \
                coalesce((SELECT commits FROM ledger_witnesses WHERE id = $2), 0), \
                coalesce(latest.id, 0), coalesce(latest.commits, 0) \
             FROM (SELECT) one LEFT JOIN (SELECT id, commits FROM ledger_witnesses ORDER BY at DESC LIMIT 1) latest ON true"
        );
        let row: Option<(String, Option<String>, i64, i64, i64, i64)> =
            database.row(&sql, vec![self.id.into(), memory.latest.0.into()]).await?;
        let (server, recorded_server, own_commits, others_commits, id, commits) = row.unwrap_or_default();
        // On the same server another's count goes missing only by being tidied away.
        let lacks_others = server != memory.server && others_commits < memory.latest.1;
        let has_missing_commit = own_commits < memory.acknowledged || lacks_others;
        Ok(Sight { server, recorded_server, own_commits, has_missing_commit, latest: (id, commits) })
    }

    /// Begins restore mode, unless another replica has done so since this one last heard of the old server.
    async fn report_missing_commit(
        &self,
        database: &Database,
        memory: &Memory,
        has_moved: bool,
    ) -> Result<(), Unavailable> {
        let heard_at = database.now().await? - Span::from(memory.heard_at.elapsed());
        let restores = database.find(controls::restores()).await?;
        if restores.iter().any(|restore| restore.started_at > heard_at.as_millis()) {
            return Ok(());
        }
        // Once others have gone on, their signs of life say nothing of when the loss began.
        let since = if has_moved {
            None
        } else {
            let last_kept =
                database.row("SELECT at FROM ledger_witnesses WHERE id = $1", vec![self.id.into()]).await?;
            Some(last_kept.map_or(self.opened_at, Time::from_millis))
        };
        record_loss(database, Loss::CommitMissing, since, self.options.skew).await
    }

    /// Records the new server, unless it is too early to say whether that has every commit.
    async fn move_to(&self, database: &Database, sight: &Sight) -> Result<bool, Unavailable> {
        let place = Place::of(database).await?;
        // A ledger that has recorded no server is new, or of an earlier release.
        if sight.recorded_server.is_some() && !sight.has_missing_commit {
            match self.inquire(database, &sight.server, &place).await? {
                Finding::Undecided => return Ok(false),
                Finding::Lost(loss) => record_loss(database, loss, None, self.options.skew).await?,
                Finding::Whole => tracing::info!("the ledger's server has changed, and no commit was lost"),
            }
        }
        let sql = format!(
            "INSERT INTO ledger_lineage (id, server, origin, cluster, timeline) SELECT 1, $1, $2, $3, $4 WHERE $1 = {SERVER} \
             ON CONFLICT (id) DO UPDATE SET server = $1, origin = $2, cluster = $3, timeline = $4, next_server = NULL \
             RETURNING id"
        );
        let values =
            vec![(&sight.server).into(), place.origin.into(), place.cluster.into(), place.timeline.into()];
        Ok(database.row::<i64>(&sql, values).await?.is_some())
    }

    /// Vouches for this process's commits, and hears the others. No lease is renewed meanwhile, so the leases are as the
    /// old server left them.
    async fn inquire(
        &self,
        database: &Database,
        server: &str,
        place: &Place,
    ) -> Result<Finding, Unavailable> {
        let vouch = "UPDATE replicas SET vouches_for = $1 WHERE witness = $2";
        database.row::<i64>(vouch, vec![server.into(), self.id.into()]).await?;
        let sql = "SELECT origin, cluster, timeline, next_seen_at, vouching, holders FROM ledger_lineage, ( \
                SELECT count(*) FILTER (WHERE vouches_for = $1) AS vouching, count(*) AS holders FROM replicas \
                WHERE expires_at > (SELECT max(seen_at) FROM replicas) \
            ) heard WHERE id = 1 AND next_server = $1";
        let row = database.row::<(_, _, _, i64, i64, i64)>(sql, vec![server.into()]).await?;
        // Another replica has just decided, or the server has changed again.
        let Some((origin, cluster, timeline, seen_at, vouching, holders)) = row else {
            return Ok(Finding::Undecided);
        };
        let inquiry = Inquiry {
            change: place.change_since(&Place { origin, cluster, timeline }),
            is_synchronous: self.options.is_synchronous,
            vouching: vouching as usize,
            silent: (holders - vouching) as usize,
            waited: database.now().await? - Time::from_millis(seen_at),
            lease: self.options.lease,
            beat_interval: beat_interval(self.options.lease),
        };
        Ok(inquiry.finding())
    }
}
