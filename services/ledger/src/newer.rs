//! After a restore: takes in what the ledger that was replaced still shows. That one may be damaged, so
//! it is only read, and whatever cannot be read is counted and passed over.

use pubtx_contract::{Span, Time};
use pubtx_engine::{Place, Record, Store, TxId, Unavailable, Write, WriteError};
use pubtx_machine::Phase;

use crate::database::Database;
use crate::entities::history;
use crate::location::Backend;
use crate::migrate::Applied;
use crate::queries::records::{self, Bulk};
use crate::records::select_as_stored;
use crate::{Ledger, Location, OpenError, Options, postgres, remote, sqlite};

const PAGE: u64 = 500;
const FIRST_WITH_ACCOUNTS: i64 = 4;
const FIRST_WITH_PLANS: i64 = 9;
/// An id is drawn a little before its transaction is committed.
const ID_MARGIN: Span = Span::minutes(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TakenIn {
    pub transactions: usize,
    pub unreadable: usize,
    /// Its transactions or accounts could not be listed to the end, so it may have more.
    pub is_cut_short: bool,
}

impl Ledger {
    /// Takes in the transactions that `newer` accepted since `backup_at`, and how far it got with the
    /// unfinished ones. No replica may be running. It can be repeated.
    pub async fn take_in(
        &self,
        newer: &Location,
        options: &Options,
        backup_at: Time,
    ) -> Result<TakenIn, OpenError> {
        let newer = match &newer.0 {
            Backend::Sqlite(path) => sqlite::open_to_read(path).await?,
            Backend::Postgres(url) => postgres::open_to_read(url).await?,
            Backend::Remote(place) => sqlite::open_to_read(&remote::download(place, options).await?).await?,
        };
        let format = Applied::read(&newer).await?.format();
        if format == 0 {
            return Err(OpenError::Database("it is not a pubtx ledger".into()));
        }
        let first_new = TxId::first_at(backup_at - ID_MARGIN);
        let mut ids: Vec<i64> = self.reader.tuples(&records::unfinished_ids(first_new)).await?;
        let (mut taken, mut cursor) = (TakenIn::default(), first_new);
        loop {
            for id in ids {
                match Surviving::read(&newer, format, TxId(id)).await {
                    Ok(Some(surviving)) => {
                        let intent = &surviving.record.head.intent;
                        if let Some(change) = &intent.change {
                            taken.is_cut_short |=
                                self.take_in_line(&newer, &intent.scope, &change.subject).await.is_err();
                        }
                        if format >= FIRST_WITH_PLANS {
                            taken.is_cut_short |= self
                                .take_in_plan_step(&newer, &intent.scope, &intent.intent_id)
                                .await
                                .is_err();
                        }
                        taken.transactions += usize::from(self.adopt(surviving).await?);
                    }
                    Ok(None) => {}
                    Err(_) => taken.unreadable += 1,
                }
            }
            let page = newer.tuples(&records::ids_after(cursor, PAGE)).await;
            taken.is_cut_short |= page.is_err();
            ids = page.unwrap_or_default();
            let Some(last) = ids.last() else { break };
            cursor = TxId(*last);
        }
        if format >= FIRST_WITH_ACCOUNTS {
            taken.is_cut_short |= self.take_in_accounts(&newer).await.is_err();
        }
        newer.close().await;
        Ok(taken)
    }

    /// False if this ledger knows as much, or knows something that the other does not.
    async fn adopt(
        &self,
        Surviving { record: theirs, payload, history }: Surviving,
    ) -> Result<bool, Unavailable> {
        let ours = self.load(theirs.id).await?;
        if let Some(ours) = &ours
            && !ours.transaction.is_superseded_by(&theirs.transaction, theirs.version > ours.version)
        {
            return Ok(false);
        }
        let (id, version, at) = (theirs.id, theirs.version, theirs.updated_at);
        let is_active = theirs.transaction.phase() == Phase::Active && !theirs.transaction.is_waiting();
        let record = Record {
            // A transaction is stored as it differs from its head, and ours stays.
            head: ours.as_ref().map_or(theirs.head, |ours| ours.head.clone()),
            is_awaited: theirs.is_awaited || ours.as_ref().is_some_and(|ours| ours.is_awaited),
            version: ours.as_ref().map_or(1, |ours| ours.version + 1),
            era: self.era().began,
            place: if is_active { Place::Queued { due: at, expires: at } } else { Place::Resting },
            ..theirs
        };
        let payload = ours.is_none().then_some(payload);
        let write = Write { payload, has_new_snapshot: true, ..Write::of(record, ours.as_ref()) };
        match self.commit(write).await {
            Ok(()) => {}
            // Its caller has repeated it since the restore, under another transaction id.
            Err(WriteError::Conflict | WriteError::ResourceTaken) => return Ok(false),
            Err(WriteError::Unavailable(error)) => return Err(error),
            Err(full @ WriteError::Full) => return Err(Unavailable(full.to_string())),
        }
        // The version goes first, so that the next history entry comes after those that are taken in.
        self.control.run(&records::raise_version(id, version)).await?;
        for entry in history {
            self.control.run(&records::add_history(entry)).await?;
        }
        Ok(true)
    }
}

struct Surviving {
    record: Record,
    payload: String,
    history: Vec<history::Model>,
}

impl Surviving {
    async fn read(newer: &Database, format: i64, id: TxId) -> Result<Option<Self>, Unavailable> {
        let row =
            select_as_stored(newer, format, Bulk::SnapshotBodyAndPayload, records::with_id(id)).await?.pop();
        let Some((record, payload)) = row.map(|(loaded, _)| loaded).transpose()? else { return Ok(None) };
        let history = newer.find(records::history(format, id));
        // The outcome is what prevents a duplicate, so it is taken even without its history.
        Ok(Some(Self {
            record,
            payload: payload.unwrap_or_default(),
            history: history.await.unwrap_or_default(),
        }))
    }
}
