//! The results file.

use std::path::Path;

use anyhow::Context;
use pubtx_proto as pb;

use crate::output::Exit;

pub fn write(names: &[String], transactions: &[pb::Transaction], path: &Path) -> anyhow::Result<()> {
    let written = table(names, transactions).and_then(|table| Ok(std::fs::write(path, table)?));
    written.with_context(|| {
        format!("cannot write {}; run this again, which publishes nothing twice", path.display())
    })
}

fn table(names: &[String], transactions: &[pb::Transaction]) -> anyhow::Result<Vec<u8>> {
    // The mark tells a spreadsheet that this is UTF-8.
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    writer.write_record([
        "intent",
        "state",
        "reason",
        "resource_id",
        "url",
        "transaction",
        "explanation",
        "outcome",
    ])?;
    for (name, one) in names.iter().zip(transactions) {
        let (url, explanation) = (
            one.outputs.get("url").map_or("", String::as_str),
            if Exit::of(one) == Exit::Done { "" } else { &one.explanation },
        );
        let cells = [
            name,
            one.state().name(),
            one.reason().label(),
            &one.provider_resource_id,
            url,
            &one.publish_transaction_id,
            explanation,
            one.outcome().name(),
        ];
        // A spreadsheet would run a cell that starts like a formula.
        writer.write_record(cells.map(|cell| {
            if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
                format!("'{cell}")
            } else {
                cell.to_owned()
            }
        }))?;
    }
    Ok(writer.into_inner()?)
}
