//! Writes the files that spreadsheets save. In a row, `|` parts the cells.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;

const SCHEMAS: &str = "http://schemas.openxmlformats.org";
/// A cell with this text is a date in a workbook.
pub const SUMMER: &str = "2098-07-01 09:05:00";
/// The same, in days since the end of 1899.
const SUMMER_SERIAL: f64 = 72502.0 + (9.0 * 60.0 + 5.0) / 1440.0;

pub fn separated(delimiter: u8, rows: &[&str]) -> Vec<u8> {
    let mut builder = csv::WriterBuilder::new();
    builder.delimiter(delimiter).flexible(true).terminator(csv::Terminator::CRLF);
    let mut file = Vec::from("\u{feff}");
    for row in rows {
        match *row {
            "" => file.extend(b"\r\n"),
            row => builder.from_writer(&mut file).write_record(row.split('|')).unwrap(),
        }
    }
    file
}

/// A text that starts with `=` is a formula with no value.
fn cell(place: String, text: &str) -> String {
    if let Some(formula) = text.strip_prefix('=') {
        format!(r#"<c r="{place}"><f>{formula}</f><v></v></c>"#)
    } else if text == SUMMER {
        format!(r#"<c r="{place}" s="1"><v>{SUMMER_SERIAL}</v></c>"#)
    } else if text.parse::<u32>().is_ok() {
        format!(r#"<c r="{place}"><v>{text}</v></c>"#)
    } else {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!(r#"<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>"#)
    }
}

fn row((line, cells): (usize, &&str)) -> String {
    let cells =
        ('A'..).zip(cells.split_terminator('|')).map(|(column, text)| cell(format!("{column}{line}"), text));
    format!(r#"<row r="{line}">{}</row>"#, String::from_iter(cells))
}

/// `merged` is a range such as `A1:A2`.
pub fn workbook(worksheets: &[(&str, &[&str])], merged: Option<&str>) -> Vec<u8> {
    let kinds = format!("{SCHEMAS}/officeDocument/2006/relationships");
    let part = |root: &str, content: &str| {
        format!(r#"<{root} xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{kinds}">{content}</{root}>"#)
    };
    let link = |id: &str, kind: &str, to: &str| {
        format!(r#"<Relationship Id="{id}" Type="{kinds}/{kind}" Target="{to}"/>"#)
    };
    let links = |links: &str| {
        format!(r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{links}</Relationships>"#)
    };
    let mut book = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, content: String| {
        book.start_file(name, SimpleFileOptions::default()).unwrap();
        book.write_all(content.as_bytes()).unwrap();
    };
    let merges = String::from_iter(
        merged.map(|range| format!(r#"<mergeCells><mergeCell ref="{range}"/></mergeCells>"#)),
    );
    let (mut sheets, mut sheet_links) = (String::new(), String::new());
    for (number, (name, rows)) in (1..).zip(worksheets) {
        let data = String::from_iter((1..).zip(*rows).map(row));
        add(
            &format!("xl/worksheets/{name}.xml"),
            part("worksheet", &format!("<sheetData>{data}</sheetData>{merges}")),
        );
        sheets += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="{name}"/>"#);
        sheet_links += &link(name, "worksheet", &format!("worksheets/{name}.xml"));
    }
    add("xl/workbook.xml", part("workbook", &format!("<sheets>{sheets}</sheets>")));
    add("xl/styles.xml", part("styleSheet", r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>"#));
    add("xl/_rels/workbook.xml.rels", links(&sheet_links));
    add("_rels/.rels", links(&link("book", "officeDocument", "xl/workbook.xml")));
    book.finish().unwrap().into_inner()
}
