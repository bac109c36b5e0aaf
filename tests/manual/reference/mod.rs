//! Renders docs/reference from the descriptions in the source. A missing description is a panic.

pub mod commands;
pub mod errors;
pub mod keys;
pub mod providers;

use serde_json::Value;

/// A Markdown table and the blank line after it, or nothing if there are no rows.
fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| one_line(&cell).replace('|', "\\|")).join(" | "))
    };
    let rows: String = rows.into_iter().map(line).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("{}{}|\n{rows}\n", line(headings.map(String::from)), "|---".repeat(N))
}

/// The text and the blank line after it, or nothing if it is empty.
fn paragraph(text: &str) -> String {
    if text.trim().is_empty() { String::new() } else { format!("{}\n\n", text.trim()) }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Keeps plain text, such as a command's help, from being read as Markdown. Its code spans stay.
fn escaped(text: &str) -> String {
    let parts = text.split('`').enumerate().map(|(place, part)| match place % 2 {
        0 => part.replace('*', "\\*").replace('<', "\\<").replace('$', "\\$"),
        _ => part.to_owned(),
    });
    Vec::from_iter(parts).join("`")
}

fn link(text: &str, heading: &str) -> String {
    format!("[{text}](#{})", anchor(heading))
}

/// The anchor that GitHub gives the first heading with this text.
pub fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}
