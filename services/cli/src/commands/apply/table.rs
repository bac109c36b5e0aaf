//! CSV as spreadsheets save it, and as people type it.

/// A row's cells that are not empty, by column.
pub type Cells = Vec<(String, String)>;
/// With the line that it starts on.
type Row = (usize, Result<Cells, String>);

/// The error is a line, and what is wrong there.
pub fn rows(text: &str) -> Result<Vec<Row>, (usize, String)> {
    let text = from_header_on(&text.replace("\r\n", "\n").replace('\r', "\n"));
    // Spreadsheets write a semicolon or a tab in many countries. No column's name has one.
    let header = text.trim_start_matches('\n').lines().next().unwrap_or_default();
    let delimiter = ['\t', ';'].into_iter().find(|delimiter| header.contains(*delimiter)).unwrap_or(',');
    check_quotes(&text, delimiter)?;
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .flexible(true)
        .trim(csv::Trim::Headers)
        .from_reader(text.as_bytes());
    let columns = reader.headers().map_err(|error| (1, error.to_string()))?.clone();
    let rows = reader.records().map(|row| {
        let row = row.unwrap_or_default();
        let (start, line) =
            row.position().map_or((0, 0), |position| (position.byte() as usize, position.line() as usize));
        let blank_lines =
            text.get(start..).unwrap_or_default().bytes().take_while(|byte| *byte == b'\n').count();
        let filled = row.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
        let cells =
            filled.map(|(place, cell)| match columns.get(place).filter(|column| !column.is_empty()) {
                Some(column) => Ok((column.to_owned(), cell.to_owned())),
                None => Err(format!(
                    "cell {} has no column; put quotes around a text that has the delimiter in it",
                    place + 1
                )),
            });
        (line + blank_lines, cells.collect())
    });
    Ok(rows.collect())
}

/// Blanks the empty rows and Excel's `sep=` line above the header, so that the lines keep their numbers.
fn from_header_on(text: &str) -> String {
    let is_filler =
        |line: &&str| matches!(line.trim_matches([',', ';', '\t', ' ', '"', '\n']), "" | "sep=" | "SEP=");
    let filler = Vec::from_iter(text.split_inclusive('\n').take_while(is_filler));
    "\n".repeat(filler.len()) + &text[filler.concat().len()..]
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
