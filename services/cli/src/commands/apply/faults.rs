//! All that is wrong with a file, for one run to name.

use std::collections::HashMap;

use pubtx_config::FileError;

use crate::output::{remark, safe};

#[derive(Default)]
pub struct Faults(Vec<FileError>);

/// Such as `3, 5-9`.
fn ranges(lines: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(usize::to_string).collect(),
    };
    Vec::from_iter(lines.chunk_by(|one, next| one + 1 == *next).map(range)).join(", ")
}

impl Faults {
    pub fn add(&mut self, fault: FileError) {
        self.0.push(fault);
    }

    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of their lines. A cause that several lines share is given once.
    pub fn lines(mut self) -> Vec<String> {
        self.0.sort_by_key(|fault| fault.line);
        let (mut groups, mut places) = (Vec::<(&FileError, Vec<usize>)>::new(), HashMap::new());
        for fault in &self.0 {
            let place = *places.entry((&fault.file, &fault.cause)).or_insert(groups.len());
            match groups.get_mut(place) {
                Some((first, more)) => {
                    more.extend(fault.line.filter(|line| Some(*line) != more.last().copied().or(first.line)))
                }
                None => groups.push((fault, Vec::new())),
            }
        }
        let line = |(first, more): (&FileError, Vec<usize>)| match more.len() {
            0 => first.to_string(),
            1 => format!("{first} (also on line {})", ranges(&more)),
            _ => format!("{first} (also on lines {})", ranges(&more)),
        };
        groups.into_iter().map(line).collect()
    }

    /// Prints all but the last, which is the error.
    pub fn into_error(self) -> anyhow::Error {
        let mut lines = self.lines();
        let last = lines.pop().unwrap_or_default();
        for line in lines {
            remark!("error: {}", safe(&line));
        }
        anyhow::Error::msg(last)
    }
}
