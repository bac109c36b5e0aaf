//! Claims, and the heartbeat that keeps them.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_contract::Time;
use pubtx_engine::{
    Capabilities, Claim, Claimed, Heartbeat, LaneId, Member, Payload, Place, Pulse, Queue, ReplicaId, Store,
    TxId, Unavailable,
};

use crate::Ledger;
use crate::database::unavailable;
use crate::format::FORMAT;
use crate::keeper::Keeper;
use crate::queries::records::{self, Bulk};
use crate::queries::{controls, queue};

impl Ledger {
    pub(crate) async fn lease_work(&self, claim: Claim<'_>) -> Result<Claimed, Unavailable> {
        let lease =
            queue::claim(self.dialect(), claim).and_where(self.is_on(&self.checked_server())).to_owned();
        let ids: Vec<_> = self.control.tuples(&lease).await?.into_iter().map(TxId).collect();
        let mut work = Vec::with_capacity(ids.len());
        if !ids.is_empty() {
            let rows = self
                .select(Bulk::SnapshotBodyAndShortPayload, records::with_ids(self.dialect(), &ids))
                .await?;
            // One damaged row must not stop the queue.
            let ours = Vec::from_iter(
                rows.into_iter().flatten().filter(|(record, _)| record.place == Place::Leased(claim.replica)),
            );
            let long =
                Vec::from_iter(ours.iter().filter(|(_, text)| text.is_none()).map(|(record, _)| record.id));
            let mut sizes = BTreeMap::<i64, Option<i64>>::new();
            if !long.is_empty() {
                sizes.extend(
                    self.reader
                        .tuples::<(i64, Option<i64>)>(&records::payload_sizes(self.dialect(), &long))
                        .await?,
                );
            }
            for (record, text) in ours {
                let size = sizes.get(&record.id.0).copied().flatten().unwrap_or(0);
                work.push((record, text.map_or(Payload::Long(size as usize), Payload::Short)));
            }
        }
        if work.len() == claim.limit {
            return Ok(Claimed { work, next_due: Some(claim.now) });
        }
        let next_due: Option<i64> = self.reader.value(&queue::next_due(claim.lane)).await?;
        Ok(Claimed { work, next_due: next_due.map(Time::from_millis) })
    }

    pub(crate) async fn renew_lease(&self, heartbeat: &Heartbeat) -> Result<Pulse, Unavailable> {
        let needed = self.mark("oldest_format_served").await?;
        if needed > FORMAT {
            return Err(Unavailable(format!(
                "a newer pubtx has moved it to format {needed}; upgrade this replica"
            )));
        }
        self.check().await?;
        if !self.known_capabilities.read().contains_key(&heartbeat.capabilities.version()) {
            self.control.run(&queue::add_capabilities(&heartbeat.capabilities)).await?;
        }
        let witness = if let Keeper::Server(witness) = &self.keeper { Some(witness.id) } else { None };
        let renewal =
            queue::renew_lease(self.dialect(), heartbeat, witness, self.is_on(&self.checked_server()));
        let now: Option<i64> = self.control.value(&renewal.map_err(unavailable)?).await?;
        let now = Time::from_millis(now.ok_or_else(|| unavailable("its server has just changed"))?);
        for (lane, until) in &heartbeat.throttles {
            self.control.run(&controls::extend_throttle(lane, *until)).await?;
        }

        // Leases first: whoever has one has joined by the time that the members are read.
        let mut leased = BTreeMap::<ReplicaId, Vec<TxId>>::new();
        for (replica, id) in self.control.tuples(&queue::leases()).await? {
            leased.entry(ReplicaId(replica)).or_default().push(TxId(id));
        }
        let members = self.members(now).await?;
        for (replica, ids) in &leased {
            if members.iter().all(|member| member.replica != *replica) {
                tracing::info!(transactions = ids.len(), "taking over from a replica whose lease ran out");
                self.release(*replica, ids).await?;
            }
        }
        Ok(Pulse {
            now,
            members,
            pauses: self.changed_pauses(heartbeat.known_pauses, now).await?,
            throttles: self.throttles(now).await?,
            queues: self.queues().await?,
            next_wake: self.next_wake(Time::EPOCH).await?,
            leased: leased.remove(&heartbeat.replica).unwrap_or_default(),
        })
    }

    /// The replicas whose lease lasts, oldest first.
    pub async fn members(&self, now: Time) -> Result<Vec<Member>, Unavailable> {
        let (mut members, mut in_use) = (Vec::new(), self.known_capabilities.read().clone());
        let replicas = self.control.find(queue::live_replicas(now)).await?;
        in_use.retain(|version, _| replicas.iter().any(|row| row.capabilities == Some(*version)));
        for row in replicas {
            let version = row.capabilities.unwrap_or_default();
            if !in_use.contains_key(&version)
                && let Some(stored) = self.control.find(queue::capabilities(version)).await?.pop()
            {
                in_use.insert(version, Arc::new(Capabilities::from_bytes(&stored.names)));
            }
            let capabilities = in_use.get(&version).cloned().unwrap_or_default();
            members.push(Member {
                replica: ReplicaId(row.id),
                joined_at: Time::from_millis(row.joined_at),
                capabilities,
            });
        }
        *self.known_capabilities.write() = in_use;
        Ok(members)
    }

    async fn queues(&self) -> Result<Vec<Queue>, Unavailable> {
        let queue = |(provider, account, due, expiry): (_, _, Option<_>, Option<_>)| {
            Some(Queue {
                lane: LaneId { provider, account },
                next_due: Time::from_millis(due?),
                next_expiry: Time::from_millis(expiry?),
            })
        };
        Ok(self.control.tuples(&queue::queues()).await?.into_iter().filter_map(queue).collect())
    }
}
