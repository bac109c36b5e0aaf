//! Reads a resource again for a person, through its account's limits and behind its backlog.

use std::time::Duration;

use pubtx_contract::{
    ChangeKind, Check, Json, Miss, ReadBack, Reading, Revisit, Search, SecretOwner, Subject, Time,
};
use pubtx_machine::{Audited, Command, Effect, Observation, Phase, Reason, Verdict, audit, excuse};

use crate::decision::Preparation;
use crate::{Engine, LaneId, Record, Unavailable};

const BETWEEN_TRIES_FOR_CAPACITY: Duration = Duration::from_millis(20);

pub struct AuditReport {
    pub audited: Audited,
    /// The checks that failed. They quote the payload.
    pub differences: Vec<Check>,
    pub is_lookup_unfinished: bool,
}

impl Engine {
    /// Audits a published create. A list of the provider's that was read since `began` is used again. The inner
    /// error says why it was skipped.
    pub async fn audit(
        &self,
        record: &Record,
        began: Time,
    ) -> Result<Result<AuditReport, &'static str>, Unavailable> {
        const BEING_CHANGED: &str = "one of its changes is under way or in doubt";
        let (intent, resource_id) =
            (&record.head.intent, record.transaction.resource_id().unwrap_or_default());
        let line = self.changes_of(&intent.scope, &intent.intent_id).await?;
        let is_settled = |change: &&Record| {
            change.transaction.phase() == Phase::Final || change.transaction.effect() == Effect::None
        };
        let settled = line.iter().map(|change| change.as_ref().filter(is_settled));
        let Some(changes) = settled.collect::<Option<Vec<_>>>() else { return Ok(Err(BEING_CHANGED)) };
        let mut amendments = Vec::new();
        for change in changes.iter().filter(|change| {
            change.transaction.change_kind() == Some(ChangeKind::Amend) && change.transaction.is_published()
        }) {
            amendments.extend(
                self.as_earlier(change).await?.subject().ok().and_then(|amendment| amendment.payload),
            );
        }
        let (mut read, mut scan) = match self.prepare_visit(record, resource_id, amendments).await? {
            Err(miss) => (ReadBack::Unavailable(miss), None),
            Ok(preparation) => {
                let command = Command::ReadBack { resource_id: resource_id.to_owned() };
                let Some(Observation::ReadBack { result, .. }) =
                    self.visit(record, &preparation, command).await
                else {
                    return Ok(Err("its account is paused, or this replica is stopping"));
                };
                let first_attempt =
                    record.transaction.attempts().first().map_or(Time::EPOCH, |attempt| attempt.start);
                let search =
                    Search { since: first_attempt - self.skew, not_before: began, ..Search::default() };
                let has_list =
                    preparation.request.as_ref().is_some_and(|request| request.contract().lookup.is_some());
                let looked = if has_list {
                    self.visit(record, &preparation, Command::LookUp(search)).await
                } else {
                    None
                };
                (result, if let Some(Observation::LookedUp(scan)) = looked { Some(scan) } else { None })
            }
        };
        // A change that began during the read may have altered what it showed.
        let attempts = |line: &[Option<Record>]| {
            Vec::from_iter(line.iter().map(|one| one.as_ref().map(|one| one.transaction.attempts_made())))
        };
        if attempts(&self.changes_of(&intent.scope, &intent.intent_id).await?) != attempts(&line) {
            return Ok(Err(BEING_CHANGED));
        }
        let is_withdrawn = changes.iter().any(|change| change.transaction.is_verified_withdrawal());
        // A file that has been withdrawn or removed leaves its name to its successor, which is no copy of it.
        if let Some(scan) = scan.as_mut().filter(|_| is_withdrawn || read.is_gone()) {
            for id in std::mem::take(&mut scan.ours) {
                if !self.is_anothers(record, &id).await? {
                    scan.ours.push(id);
                }
            }
        }
        let accepted = changes
            .iter()
            .copied()
            .chain([record])
            .filter(|one| one.transaction.reason() == Reason::DifferenceAccepted);
        excuse(&mut read, accepted.flat_map(|one| &one.snapshot).flat_map(|snapshot| &snapshot.checks));
        let mut audited =
            audit(resource_id, is_withdrawn, &read, scan.as_ref()).allowing_for(&record.transaction, &read);
        if is_withdrawn
            && audited.verdict == Verdict::Changed
            && self.is_anothers(record, resource_id).await?
        {
            audited = Audited::of_reused_id();
        }
        let checks = if let ReadBack::Read(reading) = read { reading.checks } else { Vec::new() };
        Ok(Ok(AuditReport {
            audited,
            differences: checks.into_iter().filter(|check| !check.passed).collect(),
            is_lookup_unfinished: scan.is_some_and(|scan| scan.incomplete.is_some()),
        }))
    }

    /// Reads any resource as if it were this create's.
    pub async fn read_resource(&self, record: &Record, resource_id: &str) -> Option<Reading> {
        let preparation = self.prepare_visit(record, resource_id, Vec::new()).await.ok()?.ok()?;
        match self
            .visit(record, &preparation, Command::ReadBack { resource_id: resource_id.to_owned() })
            .await?
        {
            Observation::ReadBack { result: ReadBack::Read(reading), .. } => Some(reading),
            _ => None,
        }
    }

    /// Builds the read, after checking that the account and its secret are still those that published the resource.
    /// Read as another account, it would wrongly seem changed or gone.
    async fn prepare_visit(
        &self,
        record: &Record,
        resource_id: &str,
        amendments: Vec<Json>,
    ) -> Result<Result<Preparation, Miss>, Unavailable> {
        let (head, earlier) = (&record.head, self.as_earlier(record).await?);
        let account = self.load_account(&LaneId::of(&head.intent)).await?;
        let Some(account) =
            account.filter(|account| account.is_as_accepted(head) && account.account_id == head.account_id)
        else {
            return Ok(Err(Miss::new("its account's name no longer stands for the same account")));
        };
        let request = earlier.subject().and_then(|subject| {
            account.adapter.revisit(
                &Subject { resource_id: Some(resource_id.to_owned()), ..subject },
                Revisit::Audit { amendments },
            )
        });
        let (mut owner, request) = match request {
            Ok(request) => (request.contract().secret_owner.clone(), request),
            Err(invalid) => return Ok(Err(invalid.into())),
        };
        let preparation =
            Preparation { account: Some(account), request: Some(request), ..Preparation::default() };
        if owner == SecretOwner::Unchecked {
            match self.visit(record, &preparation, Command::Identify).await {
                Some(Observation::Identified(Ok(id))) => {
                    owner = id.map_or(SecretOwner::Assumed, SecretOwner::Account)
                }
                Some(Observation::Identified(Err(miss))) => return Ok(Err(miss)),
                _ if self.is_paused(&LaneId::of(&head.intent)) => {}
                _ => return Ok(Err(Miss::new("nobody could be asked whose the account's secret is"))),
            }
        }
        Ok(match owner {
            SecretOwner::Account(id) if id != head.account_id => {
                Err(Miss::new("the account's secret belongs to another account"))
            }
            _ => Ok(preparation),
        })
    }

    /// `None` if the account is paused, or the replica is stopping.
    pub(crate) async fn visit(
        &self,
        record: &Record,
        preparation: &Preparation,
        command: Command,
    ) -> Option<Observation> {
        let lane = LaneId::of(&record.head.intent);
        while !self.is_paused(&lane) && !self.draining.is_cancelled() {
            if let Some(mut permit) = self.permit_for_new_work(&lane, 0) {
                return self.perform(record, preparation, &mut permit, &command).await;
            }
            tokio::time::sleep(BETWEEN_TRIES_FOR_CAPACITY).await;
        }
        None
    }
}
