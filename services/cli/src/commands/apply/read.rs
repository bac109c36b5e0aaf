//! The files that a command line names, and the flags that say how to read them.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::tz::TimeZone;

use super::plan::{Need, Plan};
use super::publication::Template;
use super::rows;
use crate::arguments::{parse_pair, unique_pairs};
use crate::when::{self, Calendar, DateOrder};

#[derive(Args, Default)]
#[command(next_help_heading = "Reading the file")]
pub struct Source {
    /// A .toml file of steps; or a .csv, .tsv, .xlsx or .jsonl file with one intent in each row
    #[arg(help_heading = None)]
    pub file: PathBuf,
    /// Make the steps once for each row of this .csv, .tsv or .xlsx file
    #[arg(long, value_name = "FILE")]
    pub rows: Option<PathBuf>,
    /// A value for one of the file's [vars]; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    pub var: Vec<(String, String)>,
    /// The zone of the times that name none, such as Europe/Berlin
    #[arg(long, value_name = "ZONE", value_parser = when::zone)]
    pub timezone: Option<TimeZone>,
    /// What comes first in a date such as 01/02/2030
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The worksheet to read, if several of a workbook have the headings
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// A folder besides the sheet's own that a path from a cell may lead into; may be repeated
    #[arg(long, value_name = "FOLDER")]
    pub allow_folder: Vec<PathBuf>,
    #[command(flatten)]
    pub defaults: rows::Defaults,
}

pub fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// A browser saves a second download of `posts.csv` as `posts (1).csv`.
fn plan_name(file: &str) -> String {
    let first = file.rsplit_once(").").and_then(|(stem, ending)| {
        let (name, number) = stem.rsplit_once('(')?;
        number.parse::<u8>().ok().map(|_| format!("{}.{ending}", name.trim_end()))
    });
    first.unwrap_or_else(|| file.to_owned())
}

impl Source {
    fn has_steps(&self) -> bool {
        ending(&self.file) == "toml"
    }

    pub fn rows(&self) -> Option<&Path> {
        if self.has_steps() { self.rows.as_deref() } else { Some(&self.file) }
    }

    pub fn has(&self, path: &Path) -> bool {
        let is_it = |own: &PathBuf| {
            path.canonicalize().is_ok_and(|path| own.canonicalize().is_ok_and(|own| own == path))
        };
        [&self.file].into_iter().chain(&self.rows).any(is_it)
    }

    /// A fault of a row or a step is in the plan. The error is one that leaves nothing to read.
    pub fn read(&self, need: Need) -> anyhow::Result<Plan> {
        let (mut plan, calendar) =
            (Plan::new(need), Calendar { zone: self.timezone.clone(), order: self.date_order });
        if let Some(rows) = self.rows() {
            plan.rows_file = Some(rows.display().to_string());
            plan.folders =
                [folder_of(rows).to_owned()].into_iter().chain(self.allow_folder.iter().cloned()).collect();
            plan.request.options.plan = plan_name(&rows.file_name().unwrap_or_default().to_string_lossy());
            plan.request.options.joins_plan = true;
        }
        if self.has_steps() {
            anyhow::ensure!(
                self.defaults == rows::Defaults::default(),
                "--to, --operation and --param are for rows; a step says these itself"
            );
            let template = Template::read(&self.file, unique_pairs("--var", &self.var)?, calendar)?;
            template.fill(&mut plan, self.rows.as_deref(), self.sheet.as_deref())?;
        } else {
            anyhow::ensure!(
                self.rows.is_none() && self.var.is_empty(),
                "--rows and --var are for a .toml file of steps"
            );
            rows::read(self, &calendar, &mut plan)?;
        }
        Ok(plan.finish())
    }
}
