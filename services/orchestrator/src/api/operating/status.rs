//! GetStatus. Its size does not grow with the number of stored accounts.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_engine::{ALL_STORED, AccountStatus, LaneId};
use pubtx_ledger::AccountFilter;
use pubtx_proto as pb;
use tonic::Status;

use super::pause::pause_version;
use crate::api::errors::unavailable;
use crate::api::wire::counts::Counts;
use crate::api::{Api, require_operator, wire};
use crate::callers::Caller;
use pubtx_words as words;

const MAX_STORED_SHOWN: usize = 100;

fn flow(lane: AccountStatus) -> pb::AccountStatus {
    pb::AccountStatus {
        breaker_open: lane.is_breaker_open,
        in_flight: lane.in_flight.cast_signed(),
        throttle_end_time: lane.throttled_until.map(wire::timestamp),
        secret_problem: lane.secret_problem.unwrap_or_default(),
        slowed_to_per_second: lane.slowed_to_per_second.unwrap_or_default(),
        ..Default::default()
    }
}

impl Api {
    pub async fn status(
        &self,
        caller: &Caller,
        _: pb::GetStatusRequest,
    ) -> Result<pb::GetStatusResponse, Status> {
        require_operator(caller)?;
        let mut status = self.overview().await?;
        status.counts.retain(|count| caller.oversees(&count.provider));
        status.accounts.retain(|account| caller.oversees(&account.provider));
        let findings = self.ledger.finding_counts().await.map_err(unavailable)?;
        status.finding_count =
            findings.iter().filter(|(provider, ..)| caller.oversees(provider)).map(|(.., count)| count).sum();
        Ok(status)
    }

    pub async fn overview(&self) -> Result<pb::GetStatusResponse, Status> {
        let (now, mut counts, config) = (self.engine.now(), Counts::default(), self.config());
        for tally in self.ledger.tallies().await.map_err(unavailable)? {
            counts.add(tally.lane, tally.state, tally.reason, tally.count);
        }
        let open_pauses = self.ledger.open_pauses().await.map_err(unavailable)?;
        let versions: BTreeMap<_, _> =
            config.providers.keys().map(|name| (name, pause_version(&open_pauses, name))).collect();
        let pauses: BTreeMap<_, _> = open_pauses.iter().map(|pause| (&pause.lane, pause)).collect();
        let complete = |(id, flow): (LaneId, pb::AccountStatus)| {
            let (pause, provider) = (pauses.get(&id), config.providers.get(&id.provider));
            pb::AccountStatus {
                owner: provider.map(|provider| provider.owner.clone()).unwrap_or_default(),
                pause_time: pause.map(|pause| wire::timestamp(pause.since)),
                pause_version: versions.get(&id.provider).copied().unwrap_or_default(),
                paused_by: pause.map(|pause| pause.by.clone()).unwrap_or_default(),
                pause_note: pause.map(|pause| pause.note.clone()).unwrap_or_default(),
                evidence_expire_time: provider
                    .and_then(|provider| provider.provider.profile().provenance.expires_at())
                    .map(wire::timestamp),
                stored: config.is_stored(&id.provider, &id.account),
                provider: id.provider,
                target_account: id.account,
                ..flow
            }
        };
        let accounts =
            self.flows(pauses.keys().copied().collect()).await?.into_iter().map(complete).collect();
        let (reloaded, restore) = (self.reloaded.lock().clone(), self.engine.restore_mode());
        let loss = if restore.is_some() { self.ledger.loss().await.map_err(unavailable)? } else { None };
        Ok(pb::GetStatusResponse {
            counts: counts.view(),
            accounts,
            replicas: self.ledger.members(now).await.map_err(unavailable)?.len() as i32,
            restore_mode: restore.is_some(),
            loss: loss.map_or(0, |loss| loss as i32),
            loss_start_time: restore.map(|restore| wire::timestamp(restore.since)),
            time: Some(wire::timestamp(now)),
            config_load_time: Some(wire::timestamp(reloaded.loaded_at)),
            reload_problem: reloaded.problem,
            restart_needed_for: reloaded.restart_needed_for,
            finding_count: 0,
        })
    }

    /// The accounts that are shown, each with what this replica sees of its work.
    async fn flows(&self, paused: BTreeSet<&LaneId>) -> Result<BTreeMap<LaneId, pb::AccountStatus>, Status> {
        let (stored, configured): (Vec<_>, Vec<_>) =
            self.engine.account_statuses().into_iter().partition(|lane| lane.is_stored);
        let mut flows: BTreeMap<_, _> =
            configured.into_iter().map(|lane| (lane.id.clone(), flow(lane))).collect();
        let config = self.config();
        if config.keys.is_none() {
            return Ok(flows);
        }
        for provider in config.providers.keys() {
            let count = async |is_refused| {
                self.ledger
                    .count_accounts(&AccountFilter { provider, is_refused, ..Default::default() })
                    .await
            };
            let all = pb::AccountStatus {
                in_flight: stored
                    .iter()
                    .filter(|lane| lane.id.provider == *provider)
                    .map(|lane| lane.in_flight.cast_signed())
                    .sum(),
                stored_count: count(None).await.map_err(unavailable)?,
                needs_credential_count: count(Some(true)).await.map_err(unavailable)?,
                ..Default::default()
            };
            flows.insert(LaneId { provider: provider.clone(), account: ALL_STORED.into() }, all);
        }
        let hindered = stored
            .into_iter()
            .map(|lane| (lane.id.clone(), flow(lane)))
            .filter(|(_, flow)| words::obstacle(flow).is_some());
        let idle = paused
            .into_iter()
            .filter(|id| !flows.contains_key(id))
            .map(|id| (id.clone(), Default::default()));
        let shown: Vec<_> = idle.chain(hindered).take(MAX_STORED_SHOWN).collect();
        flows.extend(shown);
        Ok(flows)
    }
}
