//! A plan's steps, each with what is recorded of it and with the times that it is to have.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use pubtx_contract::{Time, step_of};
use pubtx_engine::{Record, Revisions};
use pubtx_ledger::PlanStep;
use pubtx_machine::{Outcome, Schedule, upload_times};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::check::is_id;
use crate::api::errors::unavailable;
use crate::api::publishing::checking::{Origin, references};
use crate::api::{Api, wire};

pub(super) struct Step {
    /// Names other steps as the caller does.
    pub request: pb::PublishRequest,
    pub recorded: Option<Revisions>,
    /// Of its current intent.
    pub row: Option<PlanStep>,
    pub relative_times: [Option<(String, Time)>; 2],
}

pub(super) struct Plan<'a> {
    pub asked: &'a pb::ApplyPlanRequest,
    pub origin: &'a Origin,
    pub name: String,
    pub steps: Vec<Step>,
    /// The intent id that each recorded name leads to, be it a step's or one that a step refers to.
    pub leads: HashMap<String, String>,
    /// Those of these intents that were withdrawn, or that an audit has disproved.
    pub removed: HashSet<String>,
    /// The names under which its steps are recorded, or will be.
    names: HashSet<String>,
    /// Made when it is first asked.
    others: OnceLock<HashSet<&'a str>>,
}

impl Step {
    pub fn name(&self) -> &str {
        &self.request.publish_intent_id
    }

    pub fn current(&self) -> Option<&Record> {
        self.recorded.as_ref().map(Revisions::current)
    }

    /// Gives a time that was worked out from the clock the value that it first had.
    fn keep_relative_times(&mut self, texts: [&String; 2]) {
        let recorded = self.current().map(Record::schedule).unwrap_or_default();
        let starts_anew = self.current().is_some_and(|one| one.transaction.is_dropped());
        let times = [
            (&mut self.request.send_after_time, recorded.send_after),
            (&mut self.request.send_before_time, recorded.send_before),
        ];

        for (place, ((time, recorded), text)) in times.into_iter().zip(texts).enumerate() {
            let Some(time) = time.as_mut().filter(|_| !text.is_empty()) else { continue };
            let first = match &self.row {
                _ if starts_anew => None,
                Some(row) => {
                    row.relative_times[place].as_ref().filter(|(then, _)| then == text).map(|(_, time)| *time)
                }
                // No plan has named it yet, so its text is not known to have changed.
                None => recorded,
            };
            let kept = first.unwrap_or(wire::time(time));
            *time = wire::timestamp(kept);
            self.relative_times[place] = Some((text.clone(), kept));
        }
    }
}

impl Plan<'_> {
    pub fn scope(&self) -> &str {
        &self.origin.caller.scope
    }

    /// Whether an intent is of a step that goes in another call.
    pub fn has_elsewhere(&self, intent_id: &str) -> bool {
        let others = self.others.get_or_init(|| self.asked.other_steps.iter().map(String::as_str).collect());
        others.contains(intent_id) || others.contains(step_of(intent_id))
    }

    /// Whether what has been worked out rests on steps that the call has left out.
    pub fn needs_other_steps(&self) -> bool {
        let is_unplaced = self.asked.joins_plan && self.steps.iter().all(|step| step.row.is_none());
        self.asked.omits_other_steps && (self.others.get().is_some() || is_unplaced)
    }

    pub fn has(&self, intent_id: &str) -> bool {
        self.names.contains(intent_id)
            || self.names.contains(step_of(intent_id))
            || self.has_elsewhere(intent_id)
    }
}

fn is_for_the_same(record: &Record, request: &pb::PublishRequest) -> bool {
    let intent = &record.head.intent;
    let is_same_account = (&intent.provider, &intent.account) == (&request.provider, &request.target_account);
    intent.change.is_none()
        && is_same_account
        && intent.files.values().map(|file| &file.name).eq(request.files.values().map(|file| &file.name))
}

impl Api {
    pub(super) async fn plan_of<'a>(
        &self,
        origin: &'a Origin,
        asked: &'a pb::ApplyPlanRequest,
    ) -> Result<Plan<'a>, Status> {
        let scope = &origin.caller.scope;
        let mut requests =
            Vec::from_iter(asked.steps.iter().map(|step| step.request.clone().unwrap_or_default()));
        let mut names =
            HashSet::<_>::from_iter(requests.iter().map(|request| request.publish_intent_id.clone()));
        let mut wanted =
            BTreeSet::from_iter(requests.iter_mut().flat_map(references).map(|name| name.clone()));
        wanted.extend(names.iter().chain(asked.steps.iter().flat_map(|step| &step.former_names)).cloned());
        let wanted = Vec::from_iter(wanted.iter().map(String::as_str).filter(|name| is_id(name)));
        let mut found = self.engine.revisions(scope, &wanted).await.map_err(unavailable)?;
        let mut leads = HashMap::from_iter(
            found.iter().map(|(name, all)| (name.clone(), all.current().head.intent.intent_id.clone())),
        );

        let is_removed =
            |one: &&Record| one.transaction.is_published() && one.outcome() != Outcome::Published;
        let removed = found
            .values()
            .map(Revisions::current)
            .filter(is_removed)
            .map(|one| one.head.intent.intent_id.clone())
            .collect();

        let mut steps = Vec::with_capacity(requests.len());
        for (request, pb::PlanStep { former_names, .. }) in requests.into_iter().zip(&asked.steps) {
            let is_its = |name: &&String| {
                !names.contains(*name)
                    && found.get(*name).is_some_and(|all| is_for_the_same(all.current(), &request))
            };
            let former =
                former_names.iter().find(is_its).filter(|_| !found.contains_key(&request.publish_intent_id));
            let recorded = found.remove(former.unwrap_or(&request.publish_intent_id));
            names.extend(former.cloned());
            let step = Step { request, recorded, row: None, relative_times: Default::default() };
            leads.extend(
                step.current().map(|one| (step.name().to_owned(), one.head.intent.intent_id.clone())),
            );
            steps.push(step);
        }
        let current =
            Vec::from_iter(steps.iter().filter_map(Step::current).map(|one| &*one.head.intent.intent_id));
        let mut rows = self.ledger.plan_steps(scope, &current).await.map_err(unavailable)?;
        let name =
            if asked.joins_plan { self.plan_to_join(scope, asked, &rows).await? } else { asked.plan.clone() };
        for (step, written) in steps.iter_mut().zip(&asked.steps) {
            step.row = step.current().and_then(|one| rows.remove(&one.head.intent.intent_id));
            step.keep_relative_times([&written.send_after_text, &written.send_before_text]);
        }
        self.time_uploads(origin, &mut steps).await?;
        Ok(Plan { asked, origin, name, steps, leads, removed, names, others: Default::default() })
    }

    async fn plan_to_join(
        &self,
        scope: &str,
        asked: &pb::ApplyPlanRequest,
        rows: &BTreeMap<String, PlanStep>,
    ) -> Result<String, Status> {
        let choice = |rows: &BTreeMap<String, PlanStep>| {
            let own = rows.values().find(|row| row.plan == asked.plan);
            own.or(rows.values().next()).map(|row| row.plan.clone())
        };
        let (mut chosen, mut others) = (choice(rows), asked.other_steps.chunks(pb::MAX_BATCH_REQUESTS));
        while chosen.is_none()
            && let Some(names) = others.next()
        {
            let names = Vec::from_iter(names.iter().map(String::as_str).filter(|name| is_id(name)));
            chosen = choice(&self.ledger.plan_steps(scope, &names).await.map_err(unavailable)?);
        }
        Ok(chosen.unwrap_or_else(|| asked.plan.clone()))
    }

    /// The engine would time new uploads by itself, but one that is recorded has to move with the step that uses it.
    async fn time_uploads(&self, origin: &Origin, steps: &mut [Step]) -> Result<(), Status> {
        if steps.iter().all(|step| step.request.send_after_time.is_none()) {
            return Ok(());
        }
        let named = Vec::from_iter(
            steps
                .iter_mut()
                .map(|step| Vec::from_iter(references(&mut step.request).map(|name| name.clone()))),
        );
        let needed = HashSet::<_>::from_iter(named.iter().flatten());
        let may_wait = |request: &pb::PublishRequest| {
            request.send_after_time.is_none()
                && request.change.is_none()
                && needed.contains(&request.publish_intent_id)
        };
        let candidates =
            steps.iter().map(|step| &step.request).filter(|request| may_wait(request)).cloned().collect();
        let (checked, ()) = self
            .check_all(Origin { validate_only: true, ..origin.clone() }, candidates, Vec::new(), ())
            .await?;
        let mut leads = checked.into_iter().map(|one| one.ok()?.upload_lead());
        let each = steps.iter().zip(&named).map(|(Step { request, .. }, named)| {
            let [send_after, send_before] =
                [request.send_after_time, request.send_before_time].map(|time| time.as_ref().map(wire::time));
            let lead = if may_wait(request) { leads.next().flatten() } else { None };
            (
                &*request.publish_intent_id,
                named.iter().map(String::as_str).collect(),
                Schedule { send_after, send_before },
                lead,
            )
        });
        for (place, start) in upload_times(&Vec::from_iter(each)) {
            steps[place].request.send_after_time = Some(wire::timestamp(start));
        }
        Ok(())
    }
}
