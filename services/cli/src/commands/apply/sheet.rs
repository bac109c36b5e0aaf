//! Rows under headings, from CSV or a workbook.

use std::path::Path;

use anyhow::Context;
use pubtx_config::{FileError, read_text};

use super::read::ending;
use super::{table, workbook};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// How far down the headings are looked for, below titles and notes.
pub const MAX_TITLE_ROWS: usize = 50;
/// Stands for a formula that a program has written and no spreadsheet has worked out.
pub const UNCALCULATED: &str = "#UNCALCULATED!";
const FORMULA_ERRORS: [&str; 9] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"];

pub struct Row {
    /// That it starts on.
    pub line: usize,
    /// Those that are not blank, each with its column's number from 0.
    pub cells: Vec<(usize, String)>,
}

pub struct Sheet {
    pub headings: Row,
    pub rows: Vec<Row>,
    /// Of a text file: how many cells its heading row has. A row with more has a delimiter outside quotes.
    pub width: Option<usize>,
}

/// The headings that are looked for.
pub struct Wanted<'a> {
    pub is_one: &'a dyn Fn(&str) -> bool,
    /// For a message.
    pub described: String,
}

/// A heading without its case, its line breaks and its extra spaces.
pub fn plain(heading: &str) -> String {
    Vec::from_iter(heading.split_whitespace()).join(" ").to_lowercase()
}

/// What a spreadsheet has put in the place of a cell's real content.
pub fn damage(cell: &str) -> Option<String> {
    let cell = cell.trim();
    let is_digits = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
    };
    if cell == UNCALCULATED {
        Some("has a formula with no value; open the workbook in a spreadsheet, and save it".into())
    } else if FORMULA_ERRORS.contains(&cell) {
        Some(format!("has the error {cell} of a formula"))
    } else if cell.split_once("E+").is_some_and(|(number, power)| is_digits(number) && is_digits(power)) {
        Some(format!(
            "has {cell}, a long number whose last digits the spreadsheet has dropped; format the column as text, and enter it again"
        ))
    } else {
        None
    }
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.iter().find(|(place, _)| *place == column).map_or("", |(_, cell)| cell)
    }
}

impl Wanted<'_> {
    /// How many it has, and the place of the first row that has the most.
    pub fn best(&self, rows: &[Row]) -> Option<(usize, usize)> {
        let counts = rows
            .iter()
            .take(MAX_TITLE_ROWS)
            .map(|row| row.cells.iter().filter(|(_, cell)| (self.is_one)(cell)).count());
        Vec::from_iter(counts.zip(0..))
            .into_iter()
            .rev()
            .max_by_key(|(count, _)| *count)
            .filter(|(count, _)| *count > 0)
    }

    pub fn not_found(&self) -> String {
        format!("none of its first {MAX_TITLE_ROWS} rows has the headings; they are {}", self.described)
    }
}

impl Sheet {
    /// The first of `rows` has the headings. Where tables were pasted together, those come again.
    pub fn under_first(rows: impl IntoIterator<Item = Row>, width: Option<usize>) -> Self {
        let mut rows = rows.into_iter();
        let headings = rows.next().unwrap_or(Row { line: 1, cells: Vec::new() });
        let rows = rows.filter(|row| !row.cells.is_empty() && row.cells != headings.cells).collect();
        Self { headings, rows, width }
    }

    /// Why a row cannot be trusted to have its cells under the right headings.
    pub fn shift_in(&self, row: &Row) -> Option<String> {
        let (last, _) =
            row.cells.last().filter(|(last, _)| self.width.is_some_and(|width| *last >= width))?;
        Some(format!(
            "cell {} has no column; put quotes around a text that has the delimiter in it, or take a spare delimiter out",
            last + 1
        ))
    }
}

fn require_size(path: &Path) -> anyhow::Result<()> {
    anyhow::ensure!(
        path.metadata().map_or(0, |file| file.len()) <= MAX_FILE_BYTES,
        "{} is larger than 256 MiB; split it",
        path.display()
    );
    Ok(())
}

pub fn text_of(path: &Path) -> anyhow::Result<String> {
    require_size(path)?;
    read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read(path: &Path, worksheet: Option<&str>, wanted: &Wanted<'_>) -> anyhow::Result<Sheet> {
    let at = |(line, cause)| FileError { file: path.display().to_string(), line, cause };
    match &*ending(path) {
        "csv" | "tsv" => Ok(table::read(text_of(path)?, wanted).map_err(at)?),
        "xlsx" => {
            require_size(path)?;
            Ok(workbook::read(path, worksheet, wanted).map_err(|cause| at((None, cause)))?)
        }
        _ => anyhow::bail!(
            "{} is no kind of file that pubtx reads: steps are .toml, and rows .xlsx, .csv, .tsv or, without --rows, .jsonl",
            path.display()
        ),
    }
}
