//! Progress bars.

use indicatif::{ProgressBar, ProgressStyle};

/// Drawn on standard error, if that is a terminal.
pub fn progress(label: &str, total: u64) -> ProgressBar {
    bar("{msg} {bar:32} {pos}/{len}", label, total)
}

pub fn byte_progress(label: &str, total: u64) -> ProgressBar {
    bar("{msg} {bar:32} {bytes}/{total_bytes}", label, total)
}

fn bar(template: &str, label: &str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total)
        .with_style(style)
        .with_message(label.to_owned())
        .with_finish(indicatif::ProgressFinish::AndClear)
}
