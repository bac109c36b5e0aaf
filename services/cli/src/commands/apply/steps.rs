//! A TOML file of steps. docs/publications.md is its reference.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pubtx_config::{FileError, TomlFile};
use pubtx_proto as pb;
use pubtx_proto::publish_request::Change;
use schemars::JsonSchema;
use serde::Deserialize;

use super::plan::{Need, Origin, Plan};
use super::references::{Inputs, steps_in};
use crate::arguments::Target;
use crate::when;

/// Names the step of an intent whose id can depend on the files that a glob matched.
pub const STEP_LABEL: &str = "pubtx.step";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Publication {
    /// Every intent id starts with it.
    name: String,
    #[serde(default)]
    approval: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// For each step that gives none of its own.
    at: Option<When>,
    not_after: Option<When>,
    steps: BTreeMap<String, StepTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StepTable {
    to: Option<Names>,
    #[serde(default)]
    operation: String,
    /// In place of `to` and `operation`: the step whose resource it corrects, or removes.
    amends: Option<String>,
    withdraws: Option<String>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    params: toml::Table,
    #[schemars(with = "Option<serde_json::Value>")]
    payload: Option<toml::Value>,
    #[serde(default)]
    files: BTreeMap<String, Names>,
    after: Option<Names>,
    at: Option<When>,
    not_after: Option<When>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a text, or a list of texts")]
enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct When(prost_types::Timestamp);

pubtx_config::schema_of!(When, { "type": "string", "examples": ["2030-01-31T09:00:00Z"] });

pub fn json_schema() -> schemars::Schema {
    schemars::schema_for!(Publication)
}

impl TryFrom<toml::Value> for When {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = value.as_str().map(str::to_owned).or_else(|| value.as_datetime().map(ToString::to_string));
        when::parse(&text.unwrap_or_else(|| value.to_string())).map(Self)
    }
}

impl StepTable {
    fn after(&self) -> &[String] {
        self.after.as_ref().map_or(&[], Names::all)
    }

    fn earlier_steps(&self) -> impl Iterator<Item = &str> {
        self.params
            .values()
            .chain(&self.payload)
            .flat_map(steps_in)
            .chain(self.after().iter().chain(&self.amends).chain(&self.withdraws).map(String::as_str))
    }
}

pub fn read(path: &Path, need: Need) -> anyhow::Result<Plan> {
    let file = TomlFile::read(path)?;
    let publication: Publication = file.parse()?;
    if publication.name.trim().is_empty() || publication.steps.is_empty() {
        return Err(file
            .error_at(&["name"], "a publication needs a name, and at least one [steps.NAME]")
            .into());
    }
    let mut plan = Plan::new(path, Origin::Steps { file: file.clone(), names: Vec::new() }, need);
    let (mut earlier, mut names, mut left) =
        (BTreeMap::new(), Vec::new(), Vec::from_iter(&publication.steps));
    while let Some((first, _)) = left.first() {
        let is_ready = |step: &StepTable| {
            step.earlier_steps()
                .all(|name| earlier.contains_key(name) || !publication.steps.contains_key(name))
        };
        let circle = || {
            file.error_at(
                &["steps", first],
                format!(
                    "these steps wait for each other, or for those that do: {}",
                    left.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
                ),
            )
        };
        let (name, step) = left.remove(left.iter().position(|(_, step)| is_ready(step)).ok_or_else(circle)?);
        let requests =
            Reader { file: &file, publication: &publication, name, step }.requests(&earlier, &mut plan)?;
        earlier
            .insert(name.clone(), requests.iter().map(|request| request.publish_intent_id.clone()).collect());
        names.extend(requests.iter().map(|_| name.clone()));
        plan.requests.extend(requests);
    }
    if plan.batches().len() > 1 {
        return Err(file.error_at(&["steps"], "a publication is recorded whole, so it has at most 1,000 intents and 32 MiB; use a CSV file for more").into());
    }
    plan.origin = Origin::Steps { file, names };
    Ok(plan)
}

struct Reader<'a> {
    file: &'a TomlFile,
    publication: &'a Publication,
    name: &'a str,
    step: &'a StepTable,
}

impl Reader<'_> {
    fn error(&self, key: &str, cause: impl std::fmt::Display) -> FileError {
        self.file.error_at(&["steps", self.name, key], cause)
    }

    /// One for each account and each matched file. Their intent ids stay the same when another is added.
    fn requests(
        &self,
        earlier: &BTreeMap<String, Vec<String>>,
        plan: &mut Plan,
    ) -> Result<Vec<pb::PublishRequest>, FileError> {
        let several = if let Some(Names::Several(accounts)) = &self.step.to { &accounts[..] } else { &[] };
        let first = self.request(earlier, several.first().map(String::as_str))?;
        let (with_files, mut requests) = (self.with_files(first, plan)?, Vec::new());
        let accounts = match (&self.step.to, &self.step.amends, &self.step.withdraws) {
            (Some(accounts), None, None) => accounts,
            (None, Some(subject), None) => {
                return self.changes(&with_files, ("amends", subject, Change::Amends), earlier);
            }
            (None, None, Some(subject)) => {
                return self.changes(&with_files, ("withdraws", subject, Change::Withdraws), earlier);
            }
            _ => return Err(self.error("to", "a step has exactly one of `to`, `amends` and `withdraws`")),
        };
        for to in accounts.all() {
            let Target { provider, account } =
                Target::parse_account(to).map_err(|cause| self.error("to", cause))?;
            let suffix = if several.is_empty() { String::new() } else { format!("/{to}") };
            let own = self.request(earlier, Some(to.as_str()).filter(|_| !several.is_empty()))?;
            requests.extend(with_files.iter().cloned().map(|request| pb::PublishRequest {
                publish_intent_id: format!("{}{suffix}", request.publish_intent_id),
                provider: provider.clone(),
                target_account: account.clone(),
                payload: own.payload.clone(),
                inputs: own.inputs.clone(),
                ..request
            }));
        }
        for request in &requests {
            let step = format!("{}/{}", self.publication.name, self.name);
            let by_file =
                request.files.values().map(|file| format!("{step}/{}", file.name)).chain([step.clone()]);
            let ids =
                by_file.flat_map(|id| [format!("{id}/{}/{}", request.provider, request.target_account), id]);
            plan.other_ids.insert(
                request.publish_intent_id.clone(),
                ids.filter(|id| *id != request.publish_intent_id).collect(),
            );
        }
        if requests.is_empty() { Err(self.error("to", "name at least one account")) } else { Ok(requests) }
    }

    /// One for each of the subject's intents.
    fn changes(
        &self,
        like: &[pb::PublishRequest],
        (key, subject, change): (&str, &str, fn(String) -> Change),
        earlier: &BTreeMap<String, Vec<String>>,
    ) -> Result<Vec<pb::PublishRequest>, FileError> {
        let subjects =
            earlier.get(subject).ok_or_else(|| self.error(key, format!("there is no step {subject:?}")))?;
        let step_id = format!("{}/{subject}", self.publication.name);
        let each = subjects.iter().flat_map(|intent_id| like.iter().map(move |request| (intent_id, request)));
        Ok(each
            .map(|(intent_id, request)| pb::PublishRequest {
                publish_intent_id: [
                    &request.publish_intent_id,
                    intent_id.strip_prefix(&step_id).unwrap_or_default(),
                ]
                .concat(),
                change: Some(change(intent_id.clone())),
                ..request.clone()
            })
            .collect())
    }

    fn request(
        &self,
        earlier: &BTreeMap<String, Vec<String>>,
        account: Option<&str>,
    ) -> Result<pb::PublishRequest, FileError> {
        let Self { publication, step, .. } = self;
        let (mut inputs, mut params, mut after) =
            (Inputs { earlier, account, found: Vec::new() }, BTreeMap::new(), Vec::new());
        for (name, value) in &step.params {
            params.extend(
                inputs
                    .param(name, value)
                    .map_err(|cause| self.error("params", cause))?
                    .map(|value| (name.clone(), value)),
            );
        }
        if step.payload.as_ref().is_some_and(toml::Value::is_str) {
            return Err(self
                .error("payload", "write it as a table, like { text = \"hello\" }, not as JSON in quotes"));
        }
        let payload = step.payload.as_ref().map(|payload| inputs.payload(payload, "")).transpose();
        for name in step.after() {
            after.extend_from_slice(
                earlier.get(name).ok_or_else(|| self.error("after", format!("there is no step {name:?}")))?,
            );
        }
        let (publish_intent_id, mut labels) =
            (format!("{}/{}", publication.name, self.name), publication.labels.clone());
        if !step.files.is_empty() || step.to.is_none() {
            labels.insert(STEP_LABEL.into(), publish_intent_id.clone());
        }
        Ok(pb::PublishRequest {
            publish_intent_id,
            operation: step.operation.clone(),
            params,
            payload: payload
                .map_err(|cause| self.error("payload", cause))?
                .map(|payload| payload.to_string())
                .unwrap_or_default(),
            after,
            inputs: inputs.found,
            approval_ref: publication.approval.clone(),
            labels,
            send_after_time: step.at.or(publication.at).map(|when| when.0),
            send_before_time: step.not_after.or(publication.not_after).map(|when| when.0),
            ..Default::default()
        })
    }

    /// A glob or a list makes an intent for each file.
    fn with_files(
        &self,
        mut request: pb::PublishRequest,
        plan: &mut Plan,
    ) -> Result<Vec<pb::PublishRequest>, FileError> {
        let mut several = None;
        for (name, written) in &self.step.files {
            let paths = written
                .all()
                .iter()
                .map(|pattern| matches(&plan.folder, pattern, plan.need))
                .collect::<Result<Vec<_>, _>>();
            let paths = paths.map_err(|cause| self.error("files", cause))?.concat();
            let files = paths.iter().map(|path| plan.file(path)).collect::<anyhow::Result<Vec<_>>>();
            let files = files.map_err(|cause| self.error("files", format!("{cause:#}")))?;
            if matches!(written, Names::One(pattern) if !is_glob(&plan.folder, pattern)) {
                request.files.extend(files.into_iter().map(|file| (name.clone(), file)));
            } else if files.is_empty() || several.replace((name, files)).is_some() {
                return Err(self.error(
                    "files",
                    "only one of a step's files can be a glob or a list, and a list cannot be empty",
                ));
            }
        }
        let Some((name, files)) = several else { return Ok(vec![request]) };
        let mut seen = std::collections::BTreeSet::new();
        let with_file = |file: pb::File| {
            if !seen.insert(file.name.clone()) {
                return Err(self.error("files", format!("two of them are called {:?}", file.name)));
            }
            let mut request = pb::PublishRequest {
                publish_intent_id: format!("{}/{}", request.publish_intent_id, file.name),
                ..request.clone()
            };
            request.files.insert(name.clone(), file);
            Ok(request)
        };
        files.into_iter().map(with_file).collect()
    }
}

/// A file such as `photo [1].png` is meant as it is written.
fn is_glob(folder: &Path, pattern: &str) -> bool {
    pattern.contains(['*', '?', '[']) && !folder.join(pattern).is_file()
}

/// In the order of their names. Hidden files and folders are passed over.
fn matches(folder: &Path, pattern: &str, need: Need) -> Result<Vec<PathBuf>, String> {
    if !is_glob(folder, pattern) {
        return Ok(vec![folder.join(pattern)]);
    }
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
