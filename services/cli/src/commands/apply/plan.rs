//! The steps that a file stands for, and where in the file each is from.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pubtx_client::{LongAnswer, LongPlan};
use pubtx_config::{FileError, TomlFile};
use pubtx_proto as pb;

use super::faults::Faults;
use crate::files;
use crate::when::{self, Calendar};

pub struct Plan {
    pub request: LongPlan,
    /// Where each file that the steps name is, by digest.
    pub paths: BTreeMap<String, PathBuf>,
    pub need: Need,
    pub faults: Faults,
    /// The names under which a glob may have given other steps than now.
    pub families: Vec<String>,
    pub steps_file: Option<TomlFile>,
    pub rows_file: Option<String>,
    /// Where a path from a cell starts, and then the other folders that it may lead into.
    pub folders: Vec<PathBuf>,
    /// One for each step.
    places: Vec<Place>,
    lines: HashMap<String, Option<usize>>,
    described: BTreeMap<PathBuf, pb::File>,
}

/// What is needed of the steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Content,
    /// To cancel or withdraw. Their files may be long gone by then.
    Names,
}

/// A row, a step of the steps file, or both.
#[derive(Clone, Default)]
pub struct Place {
    pub line: Option<usize>,
    pub step: Option<String>,
}

/// A time, and what was written if it is from the clock.
pub type Moment = (Option<prost_types::Timestamp>, String);

pub fn moment(calendar: &Calendar, text: &str) -> Result<Moment, String> {
    let written = if when::from_now(text).is_some() { text.trim() } else { "" };
    Ok((Some(calendar.parse(text)?), written.to_owned()))
}

pub fn step_of(request: pb::PublishRequest, start: Moment, end: Moment) -> pb::PlanStep {
    let request = Some(pb::PublishRequest { send_after_time: start.0, send_before_time: end.0, ..request });
    pb::PlanStep { request, send_after_text: start.1, send_before_text: end.1, former_names: Vec::new() }
}

impl Plan {
    pub fn new(need: Need) -> Self {
        Self {
            request: LongPlan::default(),
            paths: BTreeMap::new(),
            need,
            faults: Faults::default(),
            families: Vec::new(),
            steps_file: None,
            rows_file: None,
            folders: Vec::new(),
            places: Vec::new(),
            lines: HashMap::new(),
            described: BTreeMap::new(),
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = pb::PublishRequest> {
        self.request.steps.iter().filter_map(|step| step.request)
    }

    pub fn add(&mut self, place: Place, step: pb::PlanStep) {
        let name = step.request.as_ref().map(|request| request.publish_intent_id.clone()).unwrap_or_default();
        if let Some(first) = self.lines.get(&name) {
            let other = first.map_or("is that of another step".into(), |line| format!("is on line {line}"));
            return self.fail(&place, None, format!("the intent {name:?} {other} too"));
        }
        self.lines.insert(name, place.line);
        self.request.steps.push(&step);
        self.places.push(place);
    }

    /// No step is added after this.
    pub fn finish(mut self) -> Self {
        self.lines = HashMap::new();
        self
    }

    /// In as few calls as the limit allows. The name of a file of steps stands for those that it no longer has, too.
    pub fn names_last_first(&self) -> impl Iterator<Item = pb::StepNames> {
        let names = Vec::from_iter(
            self.families.iter().cloned().chain(self.requests().map(|request| request.publish_intent_id)),
        );
        let plan = if self.families.is_empty() { "" } else { &self.request.options.plan };
        let each = names
            .rchunks(pb::MAX_STOPPED_STEPS)
            .map(|steps| pb::StepNames { steps: steps.to_vec(), plan: plan.to_owned() });
        Vec::from_iter(each).into_iter()
    }

    /// Reads the file for its digest, once however many steps name it.
    pub fn file(&mut self, path: &Path) -> anyhow::Result<pb::File> {
        if self.need == Need::Names {
            return Ok(pubtx_client::Client::describe_file(path));
        }
        let file = self.described.get(path).cloned().map_or_else(|| files::describe(path), Ok)?;
        self.paths.insert(file.digest.clone(), path.to_owned());
        self.described.insert(path.to_owned(), file.clone());
        Ok(file)
    }

    /// Whoever can edit a sheet must not be able to publish any file of this machine.
    pub fn file_from_cell(&mut self, path: &Path) -> anyhow::Result<pb::File> {
        if self.need == Need::Content {
            let real = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
            let is_inside = |folder: &PathBuf| {
                Path::new(".").join(folder).canonicalize().is_ok_and(|folder| real.starts_with(folder))
            };
            anyhow::ensure!(
                self.folders.iter().any(is_inside),
                "{} is outside the sheet's folder; name its folder with --allow-folder",
                path.display()
            );
            anyhow::ensure!(real.is_file(), "{} is not a file", path.display());
        }
        self.file(path)
    }

    pub fn fail(&mut self, place: &Place, key: Option<&str>, cause: String) {
        self.faults.add(self.fault_at(place, key, cause));
    }

    /// At a row, or at a key of a step.
    fn fault_at(&self, place: &Place, key: Option<&str>, cause: String) -> FileError {
        let keys = Vec::from_iter(place.step.iter().flat_map(|step| ["steps", step]).chain(key));
        match (&self.rows_file, &self.steps_file) {
            (None, Some(file)) => file.error_at(&keys, cause),
            (file, template) => {
                let cause = if template.is_some() && !keys.is_empty() {
                    format!("{}: {cause}", keys.join("."))
                } else {
                    cause
                };
                FileError { file: file.clone().unwrap_or_default(), line: place.line, cause }
            }
        }
    }

    /// The server's problems, each at its step's line.
    pub fn blame(&self, answer: &LongAnswer) -> Faults {
        let mut faults = Faults::default();
        for (number, step) in answer.steps.iter().enumerate() {
            let (Some(problem), Some(place)) = (&step.problem, self.places.get(number)) else {
                continue;
            };
            let key = match problem.field.split('.').next().unwrap_or_default() {
                "provider" | "target_account" => Some("to"),
                "send_after_time" => Some("at"),
                "send_before_time" => Some("not_after"),
                key => Some(key).filter(|key| {
                    ["operation", "params", "payload", "files", "after", "labels", "amends", "withdraws"]
                        .contains(key)
                }),
            };
            let name = if problem.reason == "DUPLICATE_BLOCKED" {
                format!("{}: ", step.step)
            } else {
                String::new()
            };
            faults.add(self.fault_at(place, key, format!("{}: {name}{}", problem.reason, problem.message)));
        }
        for step in &answer.dropped_steps {
            if let Some(problem) = &step.problem {
                let file = self
                    .rows_file
                    .clone()
                    .or_else(|| self.steps_file.as_ref().map(|file| file.name().to_owned()));
                let cause = format!("{}: {}: {}", problem.reason, step.step, problem.message);
                faults.add(FileError { file: file.unwrap_or_default(), line: None, cause });
            }
        }
        faults
    }
}
