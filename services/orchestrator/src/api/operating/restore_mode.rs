//! Ending restore mode, and the check before that: which resources have our marker, yet are not in the ledger.
//! Each belongs to a forgotten intent, which would be published again if its caller repeated it afterwards.

use std::collections::{BTreeSet, HashSet};

use futures_util::{StreamExt, stream};
use pubtx_contract::{ListPlace, Marked, Method, Time};
use pubtx_engine::{LaneId, Unavailable};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::doubt_about;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{ErrorReason, unavailable};
use crate::api::{Api, check, require_actor_everywhere};
use crate::callers::Caller;

const PAGE: usize = 500;
/// The newest transactions tell which lists are in use.
const MAX_TRANSACTIONS: usize = 200_000;
const MAX_PLACES: usize = 2000;
const MAX_NAMED: usize = 100;
const LISTS_AT_ONCE: usize = 8;

/// What the ledger's newest transactions show.
#[derive(Default)]
struct Survey {
    places: BTreeSet<(LaneId, ListPlace)>,
    keys: HashSet<String>,
    is_truncated: bool,
}

impl Survey {
    fn add_place(&mut self, lane: LaneId, place: ListPlace) {
        let place = (lane, place);
        if self.places.len() < MAX_PLACES {
            self.places.insert(place);
        } else {
            self.is_truncated |= !self.places.contains(&place);
        }
    }
}

impl Api {
    pub async fn end_restore_mode(
        &self,
        caller: &Caller,
        request: pb::EndRestoreModeRequest,
    ) -> Result<pb::EndRestoreModeResponse, Status> {
        require_actor_everywhere(caller)?;
        check::note(&request.note)?;
        // This replica may not have heard yet that it is on.
        self.engine.refresh().await.map_err(unavailable)?;
        if !request.despite_unknown_resources {
            let listed = self.unknown_resources(caller, pb::ListUnknownResourcesRequest {}).await?;
            if listed.places.iter().any(|place| place.unknown_count > 0 || place.read_failed) {
                let message = "a provider's list cannot be read, or has marked resources that the ledger does not know. Each would \
                    be created again if its caller repeated it afterwards; ListUnknownResources names them";
                return Err(ErrorReason::UnknownResources.status(message, []));
            }
        }
        let was_on = self.ledger.end_restore(&caller.name, &request.note).await.map_err(unavailable)?;
        // The end is recorded. If this sweep loses a race with another replica's, the next heartbeat sweeps again.
        let _ = self.engine.sweep().await;
        Ok(pb::EndRestoreModeResponse { was_on })
    }

    pub async fn unknown_resources(
        &self,
        caller: &Caller,
        _: pb::ListUnknownResourcesRequest,
    ) -> Result<pb::ListUnknownResourcesResponse, Status> {
        require_actor_everywhere(caller)?;
        let Some(restore) = self.engine.restore_mode() else { return Ok(Default::default()) };
        let survey = self.survey().await.map_err(unavailable)?;
        let lists: Vec<_> = survey
            .places
            .iter()
            .map(|(lane, place)| self.read_place(lane, place, restore.since, &survey.keys))
            .collect();
        let places: Vec<_> = stream::iter(lists).buffered(LISTS_AT_ONCE).collect().await;
        let mut places = places.into_iter().collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        places.retain(|place| place.unknown_count > 0 || !place.problem.is_empty());
        Ok(pb::ListUnknownResourcesResponse {
            places,
            places_tried: survey.places.len() as i32,
            truncated: survey.is_truncated,
        })
    }

    async fn survey(&self) -> Result<Survey, Unavailable> {
        let (mut survey, mut cursor) = (Survey::default(), None);
        for page in 1.. {
            let found = self.ledger.record_page(&Filter::default(), Order::NewestFirst, cursor, PAGE).await?;
            for record in found.records {
                let (intent, terms) = (&record.head.intent, record.transaction.terms());
                survey.keys.insert(terms.key.clone());
                if !matches!(terms.method, Method::None | Method::HarmlessRepeat) {
                    let lane = LaneId::of(intent);
                    if let Some(params) = intent.params_with(record.transaction.inputs()) {
                        survey.add_place(lane, ListPlace { operation: intent.operation.clone(), params });
                    }
                }
            }
            cursor = found.next;
            if cursor.is_none() || page * PAGE >= MAX_TRANSACTIONS {
                survey.is_truncated |= cursor.is_some();
                break;
            }
        }
        // An operation without params has one list, whether or not the backup has ever used it.
        for provider in self.config().providers.values() {
            let outlines = provider.provider.profile().outlines();
            for outline in outlines.iter().filter(|outline| outline.has_lookup && outline.params.is_empty()) {
                let place = ListPlace { operation: outline.name.clone(), params: Default::default() };
                for account in &provider.accounts {
                    survey.add_place(account.id.clone(), place.clone());
                }
            }
        }
        Ok(survey)
    }

    async fn read_place(
        &self,
        lane: &LaneId,
        place: &ListPlace,
        since: Time,
        keys: &HashSet<String>,
    ) -> Result<pb::ListedPlace, Unavailable> {
        let (mut marked, scan) = self.engine.list_marked(lane, place, since).await;
        marked.sort_unstable();
        let mut unknown = Vec::new();
        for item in marked {
            if !keys.contains(&item.key) && !self.is_bound(&item).await? {
                unknown.push(pb::UnknownResource { provider_resource_id: item.resource_id, key: item.key });
            }
        }
        Ok(pb::ListedPlace {
            provider: lane.provider.clone(),
            target_account: lane.account.clone(),
            operation: place.operation.clone(),
            params: place.params.clone(),
            unknown_count: unknown.len() as i32,
            unknown_resources: unknown.into_iter().take(MAX_NAMED).collect(),
            problem: doubt_about(&scan, since, scan.began).unwrap_or_default(),
            read_failed: scan.incomplete.is_some() && !scan.is_capped,
        })
    }

    /// Whether a transaction that is too old for the survey has this resource.
    async fn is_bound(&self, item: &Marked) -> Result<bool, Unavailable> {
        let filter = Filter { resource_id: Some(item.resource_id.clone()), ..Filter::default() };
        let found = self.ledger.record_page(&filter, Order::NewestFirst, None, PAGE).await?;
        Ok(found.records.iter().any(|record| record.transaction.terms().key == item.key))
    }
}
