//! Picks a file's reader by its ending.

use std::path::Path;

use super::plan::{Need, Plan};
use super::{rows, steps};

pub fn plan(path: &Path, defaults: &rows::Defaults, need: Need) -> anyhow::Result<Plan> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match &*extension {
        "toml" => {
            anyhow::ensure!(
                *defaults == rows::Defaults::default(),
                "--to, --operation and --param are for rows; a step says these itself"
            );
            steps::read(path, need)
        }
        "csv" | "tsv" => rows::read_table(path, defaults, need),
        "jsonl" | "ndjson" => rows::read_lines(path, defaults, need),
        _ => anyhow::bail!(
            "{} must end in .toml, .csv, .tsv or .jsonl; save a spreadsheet as CSV UTF-8",
            path.display()
        ),
    }
}
