//! Turns the steps of one publication into intents: one for each account and each matched file. Their ids stay the same
//! when another is added.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pubtx_proto as pb;
use pubtx_proto::publish_request::Change;

use super::plan::{Moment, Need, Place, Plan, moment, step_of};
use super::publication::{Names, StepTable, Template, When};
use super::references::{Earlier, Inputs};
use super::variables::{Scope, Value, Values};
use crate::arguments::Target;

/// The step's key that is at fault, and why.
type Fault = (&'static str, String);

fn at(key: &'static str) -> impl Fn(String) -> Fault {
    move |cause| (key, cause)
}

/// The files of one intent, and the name of the one that came from a glob or a list.
#[derive(Clone, Default)]
struct Choice {
    files: BTreeMap<String, pb::File>,
    matched: Option<String>,
}

impl Template {
    /// Gives the publication's name, unless that is at fault.
    pub fn add_steps(&self, plan: &mut Plan, values: &Values, line: Option<usize>) -> Option<String> {
        let steps = &self.publication.steps;
        let scope = Scope { values, file_name: None, is_step: &|name| steps.contains_key(name) };
        let name = scope
            .plain(&self.publication.name)
            .map_err(|cause| plan.fail(&Place { line, step: None }, Some("name"), cause))
            .ok()?;
        let mut earlier = BTreeMap::new();
        for (step_name, step) in self.order.iter().filter_map(|name| steps.get_key_value(name)) {
            // It would only repeat that one's fault.
            if step.earlier_steps().any(|name| steps.contains_key(name) && !earlier.contains_key(name)) {
                continue;
            }
            let place = Place { line, step: Some(step_name.clone()) };
            let reader = Reader {
                template: self,
                scope,
                earlier: &earlier,
                publication: &name,
                id: format!("{name}/{step_name}"),
                step,
            };
            let became = match reader.read(plan) {
                Ok(Ok(intents)) => {
                    let ids = intents
                        .iter()
                        .flat_map(|one| &one.request)
                        .map(|request| request.publish_intent_id.clone())
                        .collect();
                    for intent in intents {
                        plan.add(place.clone(), intent);
                    }
                    Earlier::Intents(ids)
                }
                Ok(Err(after)) => Earlier::LeftOut(after),
                Err((key, cause)) => {
                    let is_inherited = match key {
                        "at" => step.at.is_none(),
                        "not_after" => step.not_after.is_none(),
                        _ => key == "approval",
                    };
                    plan.fail(
                        &if is_inherited { Place { line, step: None } } else { place },
                        Some(key),
                        cause,
                    );
                    continue;
                }
            };
            earlier.insert(step_name, became);
        }
        Some(name)
    }
}

struct Reader<'a> {
    template: &'a Template,
    scope: Scope<'a>,
    earlier: &'a BTreeMap<&'a str, Earlier>,
    publication: &'a str,
    /// `NAME/STEP`.
    id: String,
    step: &'a StepTable,
}

impl Reader<'_> {
    fn earlier(&self, key: &'static str, name: &str) -> Result<&Earlier, Fault> {
        self.earlier.get(name).ok_or_else(|| (key, format!("there is no step {name:?}")))
    }

    /// Its intents; or, if it is left out, what it would have waited for.
    fn read(&self, plan: &mut Plan) -> Result<Result<Vec<pb::PlanStep>, Vec<String>>, Fault> {
        let (step, mut after) = (self.step, Vec::new());
        for name in step.after() {
            let (Earlier::Intents(ids) | Earlier::LeftOut(ids)) = self.earlier("after", name)?;
            after.extend_from_slice(ids);
        }
        if !step
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| self.scope.holds(condition))
            .map_err(at("if"))?
        {
            return Ok(Err(after));
        }
        let (key, subject, change): (_, _, fn(String) -> Change) =
            match (&step.to, &step.amends, &step.withdraws) {
                (Some(accounts), None, None) => return self.creates(accounts, &after, plan).map(Ok),
                (None, Some(subject), None) => ("amends", subject, Change::Amends),
                (None, None, Some(subject)) => ("withdraws", subject, Change::Withdraws),
                _ => return Err(("to", "a step has exactly one of `to`, `amends` and `withdraws`".into())),
            };
        if !step.files.is_empty() {
            return Err(("files", "must be left out of a change".into()));
        }
        let Earlier::Intents(subjects) = self.earlier(key, subject)? else { return Ok(Err(after)) };
        let subject_id = format!("{}/{subject}", self.publication);
        let each = subjects.iter().map(|intent_id| {
            let publish_intent_id =
                [&self.id, intent_id.strip_prefix(&subject_id).unwrap_or_default()].concat();
            let request = pb::PublishRequest {
                publish_intent_id,
                change: Some(change(intent_id.clone())),
                after: after.clone(),
                ..Default::default()
            };
            self.intent(request, None, None, plan.need)
        });
        each.collect::<Result<_, _>>().map(Ok)
    }

    fn creates(
        &self,
        accounts: &Names,
        after: &[String],
        plan: &mut Plan,
    ) -> Result<Vec<pb::PlanStep>, Fault> {
        let (choices, mut intents) = (self.choices(plan).map_err(at("files"))?, Vec::new());
        for to in accounts.all() {
            let to = self.scope.plain(to).map_err(at("to"))?;
            let Target { provider, account } = Target::parse_account(&to).map_err(at("to"))?;
            let listed = matches!(accounts, Names::Several(_)).then_some(&*to);
            for Choice { files, matched } in &choices {
                let id = |file: Option<&str>, to: Option<&str>| {
                    Vec::from_iter([&*self.id].into_iter().chain(file).chain(to)).join("/")
                };
                let only = files.values().next().filter(|_| files.len() == 1).map(|file| &*file.name);
                let request = pb::PublishRequest {
                    publish_intent_id: id(matched.as_deref(), listed),
                    provider: provider.clone(),
                    target_account: account.clone(),
                    files: files.clone(),
                    after: after.to_vec(),
                    ..Default::default()
                };
                // Turning one account or file into a list, or back, changes the id.
                let spellings = files
                    .values()
                    .map(|file| Some(&*file.name))
                    .chain([None])
                    .flat_map(|file| [id(file, None), id(file, Some(&to))]);
                let former_names = spellings.filter(|name| *name != request.publish_intent_id).collect();
                intents.push(pb::PlanStep {
                    former_names,
                    ..self.intent(request, listed, matched.as_deref().or(only), plan.need)?
                });
            }
        }
        if intents.is_empty() { Err(("to", "name at least one account".into())) } else { Ok(intents) }
    }

    /// Adds its content and times.
    fn intent(
        &self,
        mut request: pb::PublishRequest,
        account: Option<&str>,
        file_name: Option<&str>,
        need: Need,
    ) -> Result<pb::PlanStep, Fault> {
        if need == Need::Names {
            return Ok(step_of(request, Moment::default(), Moment::default()));
        }
        let (publication, step, file_name) =
            (&self.template.publication, self.step, file_name.map(Value::of));
        let scope = Scope { file_name: file_name.as_ref(), ..self.scope };
        let mut inputs = Inputs { scope, earlier: self.earlier, account, found: Vec::new() };
        for (name, value) in &step.params {
            request
                .params
                .extend(inputs.param(name, value).map_err(at("params"))?.map(|value| (name.clone(), value)));
        }
        if let Some(payload) = &step.payload {
            if payload.is_str() {
                return Err((
                    "payload",
                    "write it as a table, like { text = \"hello\" }, not as JSON in quotes".into(),
                ));
            }
            request.payload = inputs.payload(payload, "").map_err(at("payload"))?.to_string();
        }
        request.inputs = inputs.found;
        request.operation = scope.plain(&step.operation).map_err(at("operation"))?;
        request.approval_ref = scope.plain(&publication.approval).map_err(at("approval"))?;
        for (name, value) in &publication.labels {
            request.labels.insert(name.clone(), scope.plain(value).map_err(at("labels"))?);
        }
        let time = |when: Option<&When>| match when.map(|when| scope.plain(&when.0)).transpose()? {
            Some(text) if !text.trim().is_empty() => moment(&self.template.calendar, &text),
            _ => Ok(Moment::default()),
        };
        let start = time(step.at.as_ref().or(publication.at.as_ref())).map_err(at("at"))?;
        let end =
            time(step.not_after.as_ref().or(publication.not_after.as_ref())).map_err(at("not_after"))?;
        Ok(step_of(request, start, end))
    }

    /// The files that a pattern names, and whether it is a glob. A value in it is never one.
    fn files_at(&self, pattern: &str, plan: &mut Plan) -> Result<(Vec<pb::File>, bool), String> {
        let is_from_cell = self.scope.has_cell(pattern);
        let folder = plan.folders.first().filter(|_| is_from_cell).unwrap_or(&self.template.folder).clone();
        let path = folder.join(self.scope.plain(pattern)?);
        // A file such as `photo [1].png` is meant as it is written.
        let is_glob = self.scope.quoted(pattern, false, |_| String::new())?.contains(['*', '?', '['])
            && !path.is_file();
        let paths = if is_glob {
            matches(&folder, &self.scope.quoted(pattern, false, glob::Pattern::escape)?, plan.need)?
        } else {
            vec![path]
        };
        let files =
            paths.iter().map(|path| if is_from_cell { plan.file_from_cell(path) } else { plan.file(path) });
        Ok((files.collect::<anyhow::Result<_>>().map_err(|cause| format!("{cause:#}"))?, is_glob))
    }

    /// A glob or a list makes an intent for each file.
    fn choices(&self, plan: &mut Plan) -> Result<Vec<Choice>, String> {
        let (mut fixed, mut several) = (Choice::default(), None);
        for (part, written) in &self.step.files {
            let (mut files, mut is_several) = (Vec::new(), matches!(written, Names::Several(_)));
            for pattern in written.all() {
                let (found, is_glob) = self.files_at(pattern, plan)?;
                files.extend(found);
                is_several |= is_glob;
            }
            if !is_several {
                fixed.files.extend(files.into_iter().map(|file| (part.clone(), file)));
            } else if files.is_empty() || several.replace((part, files)).is_some() {
                return Err(
                    "only one of a step's files can be a glob or a list, and a list cannot be empty".into()
                );
            }
        }
        let Some((part, files)) = several else { return Ok(vec![fixed]) };
        let mut seen = BTreeSet::new();
        let choice = |file: pb::File| {
            if !seen.insert(file.name.clone()) {
                return Err(format!("two of them are called {:?}", file.name));
            }
            let mut choice = Choice { matched: Some(file.name.clone()), ..fixed.clone() };
            choice.files.insert(part.clone(), file);
            Ok(choice)
        };
        files.into_iter().map(choice).collect()
    }
}

/// In the order of their names. Hidden files and folders are passed over.
fn matches(folder: &Path, pattern: &str, need: Need) -> Result<Vec<PathBuf>, String> {
    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&whole.to_string_lossy(), options)
        .map_err(|error| format!("{pattern:?} is not a glob: {}", error.msg))?;
    let mut paths: Vec<_> = found.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
    paths.retain(|path| path.is_file());
    match need {
        _ if !paths.is_empty() => Ok(paths),
        Need::Content => Err(format!("{pattern:?} matches no file")),
        // It stands in for the files, whose intents are then looked for in the ledger.
        Need::Names => Ok(vec![whole]),
    }
}
