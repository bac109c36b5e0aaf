//! CSV as spreadsheets save it, and as people type it.

use super::sheet::{MAX_TITLE_ROWS, Row, Sheet, Wanted};

/// Spreadsheets write a semicolon or a tab in many countries.
const DELIMITERS: [char; 3] = [',', ';', '\t'];

/// Each with the number of its cells, blank ones too.
fn records(text: &str, delimiter: char) -> impl Iterator<Item = (Row, usize)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .flexible(true)
        .has_headers(false)
        .from_reader(text.as_bytes());
    reader.into_records().map(|record| {
        let record = record.unwrap_or_default();
        let (start, line) =
            record.position().map_or((0, 0), |position| (position.byte() as usize, position.line() as usize));
        let blank_lines =
            text.get(start..).unwrap_or_default().bytes().take_while(|byte| *byte == b'\n').count();
        let filled = record.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
        (
            Row {
                line: line + blank_lines,
                cells: filled.map(|(place, cell)| (place, cell.to_owned())).collect(),
            },
            record.len(),
        )
    })
}

/// In place, since a copy of a large sheet would set the command's peak memory.
fn with_plain_line_ends(text: String) -> String {
    let (mut bytes, mut previous) = (text.into_bytes(), 0);
    bytes.retain_mut(|byte| {
        let is_second_half = (std::mem::replace(&mut previous, *byte), *byte) == (b'\r', b'\n');
        if *byte == b'\r' {
            *byte = b'\n';
        }
        !is_second_half
    });
    // Only ASCII has changed, so it is still text.
    String::from_utf8(bytes).unwrap_or_default()
}

/// The error is what is wrong, and on which line.
pub fn read(text: String, wanted: &Wanted<'_>) -> Result<Sheet, (Option<usize>, String)> {
    let mut text = with_plain_line_ends(text);
    let headings = |delimiter| {
        let (rows, widths): (Vec<_>, Vec<_>) = records(&text, delimiter).take(MAX_TITLE_ROWS).unzip();
        wanted.best(&rows).map(|(count, place)| (count, delimiter, rows[place].line, widths[place]))
    };
    let best = DELIMITERS.into_iter().rev().filter_map(headings).max_by_key(|(count, ..)| *count);
    let (_, delimiter, line, width) = best.ok_or_else(|| (None, wanted.not_found()))?;
    // The lines above are blanked, so that the others keep their numbers.
    let above: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    text.replace_range(..above, &"\n".repeat(line - 1));
    check_quotes(&text, delimiter).map_err(|(line, cause)| (Some(line), cause))?;
    let with_end = |(mut row, cells): (Row, usize)| {
        // A blank cell too many may be the last column's, pushed out by a stray delimiter.
        if cells > width && row.cells.last().is_some_and(|(last, _)| *last < width) {
            row.cells.push((cells - 1, String::new()));
        }
        row.cells.shrink_to_fit();
        row
    };
    Ok(Sheet::under_first(records(&text, delimiter).map(with_end), Some(width)))
}

/// The parser refuses nothing: after a missing quote it takes whole rows into one cell, up to the next quote.
fn check_quotes(text: &str, delimiter: char) -> Result<(), (usize, String)> {
    let line_of = |rest: &str| text[..text.len() - rest.len()].matches('\n').count() + 1;
    let mut rest = text;
    loop {
        let cell = rest;
        while let Some(quoted) = rest.strip_prefix('"') {
            rest = quoted.split_once('"').ok_or_else(|| (line_of(cell), "a quote is never closed".into()))?.1;
        }
        let (tail, next) =
            rest.split_once([delimiter, '\n']).map_or((rest, None), |(tail, next)| (tail, Some(next)));
        if cell.starts_with('"') && !tail.trim().is_empty() {
            let cause = format!(
                "a cell starts with a quote, and has more text after the closing one on line {}; put quotes around all of it, and double those inside",
                line_of(rest)
            );
            return Err((line_of(cell), cause));
        }
        let Some(next) = next else { return Ok(()) };
        rest = next;
    }
}
