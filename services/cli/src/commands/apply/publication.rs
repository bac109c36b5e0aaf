//! A TOML file of steps, which may be the template for a sheet's rows. docs/publications.md is its reference.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pubtx_config::{FileError, TomlFile};
use pubtx_proto as pb;
use schemars::JsonSchema;
use serde::Deserialize;

use super::plan::{Place, Plan};
use super::read::folder_of;
use super::references::steps_in;
use super::sheet::{self, Wanted};
use super::variables::{Value, Values, Variable, split};
use crate::when::{self, Calendar, DateOrder};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publication {
    /// Every intent id starts with it.
    pub name: String,
    #[serde(default)]
    vars: BTreeMap<String, Variable>,
    #[serde(default)]
    pub approval: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// For each step that gives none of its own.
    pub at: Option<When>,
    pub not_after: Option<When>,
    /// Of the times that name none, such as `Europe/Berlin`.
    timezone: Option<String>,
    date_order: Option<DateOrder>,
    pub steps: BTreeMap<String, StepTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepTable {
    /// It is left out where this is empty, `false`, `no` or `0`.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    pub to: Option<Names>,
    #[serde(default)]
    pub operation: String,
    /// In place of `to` and `operation`: the step whose resource it corrects, or removes.
    pub amends: Option<String>,
    pub withdraws: Option<String>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub params: toml::Table,
    #[schemars(with = "Option<serde_json::Value>")]
    pub payload: Option<toml::Value>,
    #[serde(default)]
    pub files: BTreeMap<String, Names>,
    after: Option<Names>,
    pub at: Option<When>,
    pub not_after: Option<When>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a text, or a list of texts")]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}

#[derive(Deserialize)]
#[serde(from = "toml::Value")]
pub struct When(pub String);

pubtx_config::schema_of!(When, { "type": "string", "examples": ["2030-01-31T09:00:00Z"] });

impl From<toml::Value> for When {
    fn from(value: toml::Value) -> Self {
        let text = value.as_str().map(str::to_owned).or_else(|| value.as_datetime().map(ToString::to_string));
        Self(text.unwrap_or_else(|| value.to_string()))
    }
}

pub fn json_schema() -> schemars::Schema {
    schemars::schema_for!(Publication)
}

impl StepTable {
    pub fn after(&self) -> &[String] {
        self.after.as_ref().map_or(&[], Names::all)
    }

    pub fn earlier_steps(&self) -> impl Iterator<Item = &str> {
        let named = self.after().iter().chain(&self.amends).chain(&self.withdraws).map(String::as_str);
        self.params.values().chain(&self.payload).flat_map(steps_in).chain(named)
    }
}

pub struct Template {
    file: TomlFile,
    pub publication: Publication,
    /// Each step after those that it waits for.
    pub order: Vec<String>,
    pub folder: PathBuf,
    pub calendar: Calendar,
    /// What `--var` gives.
    given: BTreeMap<String, String>,
}

fn in_order(file: &TomlFile, steps: &BTreeMap<String, StepTable>) -> Result<Vec<String>, FileError> {
    let needs =
        |step| Vec::from_iter(StepTable::earlier_steps(step).filter(|name| steps.contains_key(*name)));
    let (mut order, mut left) =
        (Vec::new(), BTreeMap::from_iter(steps.iter().map(|(name, step)| (&**name, needs(step)))));
    while let Some(first) = left.keys().next() {
        let ready = left.iter().find(|(_, needs)| needs.iter().all(|name| !left.contains_key(name)));
        let circle = || {
            let names = Vec::from_iter(left.keys().copied()).join(", ");
            file.error_at(
                &["steps", first],
                format!("these steps wait for each other, or for those that do: {names}"),
            )
        };
        let name = *ready.ok_or_else(circle)?.0;
        left.remove(name);
        order.push(name.to_owned());
    }
    Ok(order)
}

impl Template {
    pub fn read(path: &Path, given: BTreeMap<String, String>, flags: Calendar) -> Result<Self, FileError> {
        let file = TomlFile::read(path)?;
        let publication: Publication = file.parse()?;
        if publication.name.trim().is_empty() || publication.steps.is_empty() {
            return Err(file.error_at(&["name"], "a publication needs a name, and at least one [steps.NAME]"));
        }
        if publication.steps.len() > pb::MAX_BATCH_REQUESTS {
            return Err(too_many(&file));
        }
        if let Some(name) = given.keys().find(|name| !publication.vars.contains_key(*name)) {
            return Err(file.error_at(&["vars"], format!("--var names {name:?}, which is not one of them")));
        }
        let zone = publication
            .timezone
            .as_deref()
            .map(when::zone)
            .transpose()
            .map_err(|cause| file.error_at(&["timezone"], cause))?;
        let calendar = Calendar { zone: flags.zone.or(zone), order: flags.order.or(publication.date_order) };
        let order = in_order(&file, &publication.steps)?;
        Ok(Self { file, publication, order, folder: folder_of(path).to_owned(), calendar, given })
    }

    /// Those that are the same in every row.
    fn values(&self, has_rows: bool) -> Result<Values, FileError> {
        let mut values =
            Values::from_iter(self.given.iter().map(|(name, text)| (name.clone(), Value::given(name, text))));
        let mut left =
            Vec::from_iter(self.publication.vars.iter().filter(|(name, _)| !self.given.contains_key(*name)));
        left.retain(|(_, variable)| !has_rows || variable.column().is_none());
        left.sort_by_key(|(_, variable)| variable.is_file());
        for (name, variable) in left {
            let value = variable
                .value(name, &self.folder, &values)
                .map_err(|cause| self.file.error_at(&["vars", name], cause))?;
            values.insert(name.clone(), value);
        }
        Ok(values)
    }

    /// Adds its steps to the plan: once, or for each row.
    pub fn fill(&self, plan: &mut Plan, rows: Option<&Path>, worksheet: Option<&str>) -> anyhow::Result<()> {
        plan.steps_file = Some(self.file.clone());
        let values = self.values(rows.is_some())?;
        if let Some(rows) = rows {
            return self.fill_rows(plan, values, rows, worksheet);
        }
        if let Some(name) = self.add_steps(plan, &values, None) {
            plan.families = self.order.iter().map(|step| format!("{name}/{step}")).collect();
            plan.request.options.plan = name;
        }
        if plan.request.steps.len() > pb::MAX_BATCH_REQUESTS {
            Err(too_many(&self.file).into())
        } else {
            Ok(())
        }
    }

    fn fill_rows(
        &self,
        plan: &mut Plan,
        mut values: Values,
        path: &Path,
        worksheet: Option<&str>,
    ) -> anyhow::Result<()> {
        let own = self.publication.vars.iter().filter(|(name, _)| !self.given.contains_key(*name));
        let columns =
            Vec::from_iter(own.filter_map(|(name, variable)| Some((name, variable, variable.column()?))));
        let is_in_name = |name: &str| split(&self.publication.name).contains(&Err(&*format!("vars.{name}")));
        if !columns.iter().any(|(name, ..)| is_in_name(name)) {
            let cause = "with --rows it has to use a column that tells the rows apart, as in \"post-${vars.id}\" with id = { column = \"No.\" } under [vars]";
            return Err(self.file.error_at(&["name"], cause).into());
        }
        let is_one =
            |cell: &str| columns.iter().any(|(.., heading)| sheet::plain(heading) == sheet::plain(cell));
        let described = Vec::from_iter(columns.iter().map(|(.., heading)| format!("{heading:?}"))).join(", ");
        let mut sheet = sheet::read(path, worksheet, &Wanted { is_one: &is_one, described })?;
        let mut places = Vec::new();
        for (.., heading) in &columns {
            let found =
                sheet.headings.cells.iter().filter(|(_, cell)| sheet::plain(cell) == sheet::plain(heading));
            let cause = match Vec::from_iter(found)[..] {
                [(place, _)] => {
                    places.push(*place);
                    continue;
                }
                [] => format!(
                    "there is no heading {heading:?} among {:?}",
                    Vec::from_iter(sheet.headings.cells.iter().map(|(_, cell)| cell.trim()))
                ),
                _ => format!("there are two columns {heading:?}"),
            };
            plan.fail(&Place { line: Some(sheet.headings.line), step: None }, None, cause);
        }
        let has_content = columns.iter().any(|(name, ..)| !is_in_name(name));
        for row in std::mem::take(&mut sheet.rows).into_iter().filter(|_| places.len() == columns.len()) {
            // Such a row has only notes, or a number that is waiting for its post.
            let mut content =
                columns.iter().zip(&places).filter(|((name, ..), _)| !(has_content && is_in_name(name)));
            if content.all(|(_, place)| row.cell(*place).is_empty()) {
                continue;
            }
            if let Some(cause) = sheet.shift_in(&row) {
                plan.fail(&Place { line: Some(row.line), step: None }, None, cause);
                continue;
            }
            values.extend(
                columns.iter().zip(&places).map(|((name, variable, _), place)| {
                    ((*name).clone(), variable.value_in(row.cell(*place)))
                }),
            );
            self.add_steps(plan, &values, Some(row.line));
        }
        Ok(())
    }
}

fn too_many(file: &TomlFile) -> FileError {
    file.error_at(
        &["steps"],
        "a publication is recorded whole, so it has at most 1,000 intents; use rows for more",
    )
}
