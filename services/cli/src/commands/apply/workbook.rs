//! An `.xlsx` workbook, with each cell as the text that one would type for it.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::sheet::{MAX_TITLE_ROWS, Row, Sheet, UNCALCULATED, Wanted};

/// Of all cells together. A small file can repeat one long text in each.
const MAX_TEXT_BYTES: usize = 256 << 20;
const TOO_LARGE: &str = "its cells are larger than 256 MiB; split it";

type Workbook = Xlsx<BufReader<File>>;

/// A spreadsheet keeps 15 digits, so a longer number is shown as it would be there, which is then refused.
fn number(value: f64) -> String {
    let rounded = format!("{value:.14E}");
    if value.abs() >= 1e15 {
        rounded.replace('E', "E+")
    } else {
        rounded.parse().unwrap_or(value).to_string()
    }
}

fn moment(cell: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, milli) = cell.to_ymd_hms_milli();
    let parts = [month, day, hour, minute, second].map(u8::cast_signed);
    let local = jiff::civil::DateTime::new(
        year.cast_signed(),
        parts[0],
        parts[1],
        parts[2],
        parts[3],
        parts[4],
        i32::from(milli) * 1_000_000,
    );
    // A fraction of a day is seldom a whole second.
    let Ok(local) = local.and_then(|local| local.round(jiff::Unit::Second)) else {
        return number(cell.as_f64());
    };
    let time = if local.second() == 0 { "%R" } else { "%T" };
    match cell.as_f64() {
        days if days < 1.0 => local.strftime(time).to_string(),
        _ if local.time() == jiff::civil::Time::MIN => local.date().to_string(),
        _ => format!("{} {}", local.date(), local.strftime(time)),
    }
}

fn text(cell: &DataRef<'_>) -> String {
    match cell {
        DataRef::Int(value) => value.to_string(),
        DataRef::Float(value) => number(*value),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.replace("\r\n", "\n")
        }
        DataRef::SharedString(text) => text.replace("\r\n", "\n"),
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::DateTime(cell) => moment(cell),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

/// Cell by cell, since a range would take memory for all that lies between two far corners.
fn rows(workbook: &mut Workbook, name: &str, limit: usize) -> Result<Vec<Row>, String> {
    let unreadable = |error| format!("its worksheet {name:?} cannot be read: {error}");
    let (mut reader, mut rows, mut bytes) =
        (workbook.worksheet_cells_reader(name).map_err(unreadable)?, Vec::<Row>::new(), 0);
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(unreadable)? {
        let is_uncalculated = cell.formula.is_some() && cell.value == DataRef::Empty;
        let ((row, column), text) =
            (cell.pos, if is_uncalculated { UNCALCULATED.into() } else { text(&cell.value) });
        bytes += text.len() + size_of::<(usize, String)>();
        if bytes > MAX_TEXT_BYTES {
            return Err(TOO_LARGE.into());
        }
        let (line, is_full) = (row as usize + 1, rows.len() == limit);
        match rows.last_mut() {
            _ if text.trim().is_empty() => bytes -= size_of::<(usize, String)>(),
            Some(last) if last.line == line => last.cells.push((column as usize, text)),
            _ if is_full => break,
            _ => rows.push(Row { line, cells: vec![(column as usize, text)] }),
        }
    }
    Ok(rows)
}

/// A cell that is merged over several rows shows in each of them, and is stored in the first.
fn fill_merged(rows: &mut [Row], merged: &[Dimensions]) -> Result<(), String> {
    let mut bytes = 0;
    for Dimensions { start: (top, column), end: (bottom, _) } in merged {
        let first = rows.partition_point(|row| row.line <= *top as usize);
        let Some(([.., head], below)) =
            rows.split_at_mut_checked(first + 1).filter(|(above, _)| above[first].line == *top as usize + 1)
        else {
            continue;
        };
        let (column, text) = (*column as usize, head.cell(*column as usize));
        for row in below.iter_mut().take_while(|row| row.line <= *bottom as usize + 1 && !text.is_empty()) {
            bytes += text.len() + size_of::<(usize, String)>();
            if bytes > MAX_TEXT_BYTES {
                return Err(TOO_LARGE.into());
            }
            row.cells
                .insert(row.cells.partition_point(|(place, _)| *place < column), (column, text.to_owned()));
        }
    }
    Ok(())
}

pub fn read(path: &Path, worksheet: Option<&str>, wanted: &Wanted<'_>) -> Result<Sheet, String> {
    let mut workbook: Workbook = calamine::open_workbook(path)
        .map_err(|error| format!("it cannot be read as an .xlsx workbook: {error}"))?;
    let all = Vec::from_iter(
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned(),
    );
    let is_meant = |sheet: &&calamine::Sheet| {
        worksheet.map_or(sheet.visible == SheetVisible::Visible, |name| {
            sheet.name.to_lowercase() == name.to_lowercase()
        })
    };
    let listed =
        |names: Vec<&String>| Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", ");
    if !all.iter().any(|sheet| is_meant(&sheet)) {
        return Err(format!(
            "--sheet has to name one of its worksheets: {}",
            listed(all.iter().map(|sheet| &sheet.name).collect())
        ));
    }
    let mut found = Vec::new();
    for sheet in all.iter().filter(is_meant) {
        found.extend(
            wanted
                .best(&rows(&mut workbook, &sheet.name, MAX_TITLE_ROWS)?)
                .map(|(count, place)| (count, place, &sheet.name)),
        );
    }
    let most = found.iter().map(|(count, ..)| *count).max().ok_or_else(|| wanted.not_found())?;
    found.retain(|(count, ..)| *count == most);
    let [(_, place, name)] = found[..] else {
        return Err(format!(
            "several worksheets have the headings; name one with --sheet: {}",
            listed(found.iter().map(|(.., name)| *name).collect())
        ));
    };
    let mut sheet = Sheet::under_first(rows(&mut workbook, name, usize::MAX)?.into_iter().skip(place), None);
    let merged = workbook
        .merge_cells_by_sheet_name(name)
        .map_err(|error| format!("its worksheet {name:?} cannot be read: {error}"))?;
    fill_merged(&mut sheet.rows, &merged).map(|()| sheet)
}
