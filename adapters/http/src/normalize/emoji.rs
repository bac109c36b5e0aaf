//! Emoji that are written by name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::{rewrite_after, up_to};

/// It only asks for an emoji to be drawn in colour, and a name does not say whether it was there.
const VARIATION_SELECTOR: char = '\u{fe0f}';
const JOINER: char = '\u{200d}';

static BY_NAME: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("../../data/emoji.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).collect()
});

pub(super) fn decode(text: &str) -> String {
    let decoded = rewrite_after(text, ':', |_, rest| {
        let name = up_to(rest, b':')?;
        Some((emoji(name)?, name.len() + 1))
    });
    with_tones_last(&decoded)
}

/// Two people can have a tone each, as in `skin-tone-2-5`.
fn emoji(name: &str) -> Option<String> {
    match name.strip_prefix("skin-tone-") {
        Some(tones) => {
            tones.split('-').map(|tone| BY_NAME.get(&*format!("skin-tone-{tone}")).copied()).collect()
        }
        None => BY_NAME.get(name).map(|emoji| (*emoji).to_owned()),
    }
}

/// Moves skin tones to the end of a joined emoji, and writes a repeated one once. Unicode has a tone after each
/// person, and the named form has them after the whole.
fn with_tones_last(text: &str) -> String {
    let (mut output, mut tones) = (String::with_capacity(text.len()), String::new());
    for letter in text.chars().filter(|letter| *letter != VARIATION_SELECTOR) {
        if ('\u{1f3fb}'..='\u{1f3ff}').contains(&letter) {
            tones.extend(Some(letter).filter(|tone| !tones.ends_with(*tone)));
            continue;
        }
        if letter != JOINER && !output.ends_with(JOINER) {
            output.extend(tones.drain(..));
        }
        output.push(letter);
    }
    output + &tones
}
