//! The live replicas, as of the last heartbeat: who shares which limit, and who can do what this one cannot.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use pubtx_contract::{SecretOwner, Span, Time};

use crate::decision::Preparation;
use crate::flow::Share;
use crate::{Capabilities, Engine, Head, Known, LaneId, Member, Pulse, ReplicaId, TxId};

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Peers {
    /// With `None` for this replica. Slots that do not divide evenly go to the first, so those that know most
    /// come first, and then the oldest.
    replicas: Vec<Option<Arc<Capabilities>>>,
    /// The others have seen this replica, and have shrunk their shares.
    has_room: bool,
}

impl Peers {
    pub fn of(pulse: &Pulse, own: ReplicaId, beat_interval: Span) -> Self {
        let is_settled = |(age_rank, member): (usize, &Member)| {
            member.replica == own && (age_rank == 0 || pulse.now - member.joined_at > beat_interval)
        };
        let mut members: Vec<_> = pulse.members.iter().collect();
        members.sort_by_key(|member| Reverse(member.capabilities.size()));
        let replicas =
            members.iter().map(|member| (member.replica != own).then(|| member.capabilities.clone()));
        Self { replicas: replicas.collect(), has_room: pulse.members.iter().enumerate().any(is_settled) }
    }

    /// A limit is divided among the replicas that know what it is for.
    pub fn share_of(&self, subject: Known<'_>) -> Share {
        let sharing =
            || self.replicas.iter().filter(|peer| peer.as_ref().is_none_or(|other| other.has(subject)));
        let replicas = sharing().count() as u32;
        let rank = sharing().position(Option::is_none).filter(|_| replicas == 1 || self.has_room);
        Share { rank: rank.map(|rank| rank as u32), replicas }
    }

    /// The others that have this account, or may find it among the stored ones.
    fn with_account<'a>(
        &'a self,
        id: &'a LaneId,
        may_be_stored: bool,
    ) -> impl Iterator<Item = &'a Arc<Capabilities>> {
        self.replicas.iter().flatten().filter(move |other| {
            other.has(Known::Account(id)) || (may_be_stored && other.has(Known::StoredAccounts(&id.provider)))
        })
    }
}

impl Engine {
    /// For an account that this replica does not have.
    pub(crate) fn has_peer_for(&self, id: &LaneId) -> bool {
        let may_be_stored = !self.accounts.setup().capabilities.has(Known::StoredAccounts(&id.provider));
        self.lanes.peers().with_account(id, may_be_stored).next().is_some()
    }

    /// This replica lacks the transaction's account, secret, operation or caller, and another has them or may have.
    pub(crate) fn is_for_a_peer(&self, id: TxId, head: &Head, preparation: &Preparation) -> bool {
        let (own, intent, account) =
            (&self.accounts.setup().capabilities, &head.intent, &preparation.account);
        let opens_stored = || own.has(Known::StoredAccounts(&intent.provider));
        let has_peer = |may_be_stored| {
            self.lanes
                .peers()
                .with_account(&LaneId::of(intent), may_be_stored)
                .any(|other| other.has_operation_and_caller(intent))
        };
        if (account.is_some() || (head.stored_as.is_some() && opens_stored()))
            && own.has_operation_and_caller(intent)
        {
            let owner = preparation.request.as_ref().map(|request| &request.contract().secret_owner);
            return matches!(owner, Some(SecretOwner::Missing(_))) && (self.is_passing || has_peer(false));
        }
        // Whoever accepted it had told the ledger what it knows, but this replica may not have heard yet.
        Time::from_millis(self.peers_heard_at.load(SeqCst)) <= id.created_at() + self.skew
            || has_peer(account.as_ref().map_or_else(|| !opens_stored(), |account| account.stored.is_some()))
    }
}
