//! Where two texts differ, word by word.

/// The search takes memory by the square of this. Texts that differ more are one edit from where they part.
const MAX_EDITS: usize = 1000;

/// A stretch of a text, and whether the other text lacks it.
pub type Piece<'a> = (&'a str, bool);

/// Each of the two texts, in pieces.
pub fn edits<'a>(before: &'a str, after: &'a str) -> [Vec<Piece<'a>>; 2] {
    let (old, new) = (tokens(before), tokens(after));
    let shared = shared(&old, &new).unwrap_or_else(|| {
        Vec::from_iter((0..old.len().min(new.len())).take_while(|at| old[*at] == new[*at]).map(|at| (at, at)))
    });
    [
        pieces(before, &old, shared.iter().map(|(place, _)| *place)),
        pieces(after, &new, shared.iter().map(|(_, place)| *place)),
    ]
}

/// Each word, and each other character.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(rest.len());
        let (token, later) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = later;
    }
    tokens
}

/// The places of a longest common subsequence, by Myers' algorithm. `None` past [`MAX_EDITS`].
fn shared(old: &[&str], new: &[&str]) -> Option<Vec<(usize, usize)>> {
    // `reached[edits][deleted]` is how far into `old` one gets with so many edits, of which so many delete.
    let mut reached: Vec<Vec<usize>> = Vec::new();
    for edits in 0..=MAX_EDITS {
        let mut row = Vec::with_capacity(edits + 1);
        for deleted in 0..=edits {
            let start = reached.last().map_or(0, |above| last_edit(above, deleted).1);
            let twin = start + edits - 2 * deleted;
            let pairs = old.iter().skip(start).zip(new.iter().skip(twin));
            let run = pairs.take_while(|(one, other)| one == other).count();
            row.push(start + run);
            if start + run >= old.len() && twin + run >= new.len() {
                reached.push(row);
                return Some(runs(&reached, deleted));
            }
        }
        reached.push(row);
    }
    None
}

/// How many were deleted before the best last edit, and how far into `old` that edit leads.
fn last_edit(above: &[usize], deleted: usize) -> (usize, usize) {
    let by_deleting = deleted.checked_sub(1).map(|fewer| (fewer, above[fewer] + 1));
    let by_inserting = above.get(deleted).map(|place| (deleted, *place));
    by_deleting.into_iter().chain(by_inserting).max_by_key(|(_, place)| *place).unwrap_or_default()
}

/// The places that the best way through `reached` passes with no edit.
fn runs(reached: &[Vec<usize>], mut deleted: usize) -> Vec<(usize, usize)> {
    let mut shared = Vec::new();
    for (edits, row) in reached.iter().enumerate().rev() {
        let (earlier, start) = reached[..edits].last().map_or((0, 0), |above| last_edit(above, deleted));
        shared.extend((start..row[deleted]).map(|place| (place, place + edits - 2 * deleted)));
        deleted = earlier;
    }
    shared
}

fn pieces<'a>(text: &'a str, tokens: &[&str], shared: impl Iterator<Item = usize>) -> Vec<Piece<'a>> {
    let mut is_edit = vec![true; tokens.len()];
    for place in shared {
        is_edit[place] = false;
    }
    // A space alone between two edits would only break them up.
    for place in 1..tokens.len().saturating_sub(1) {
        is_edit[place] |= tokens[place] == " " && is_edit[place - 1] && is_edit[place + 1];
    }
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    for (place, token) in tokens.iter().enumerate() {
        end += token.len();
        if is_edit.get(place + 1) != Some(&is_edit[place]) {
            pieces.push((&text[start..end], is_edit[place]));
            start = end;
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(before: &str, after: &str) -> [String; 2] {
        let piece = |(text, is_edit): Piece<'_>| if is_edit { format!("[{text}]") } else { text.to_owned() };
        edits(before, after).map(|pieces| pieces.into_iter().map(piece).collect())
    }

    #[test]
    fn every_edit_is_marked() {
        assert_eq!(
            marked("Pay 10 € by Monday, très vite.", "Pay 90 € by Friday, très vite. Or else"),
            ["Pay [10] € by [Monday], très vite.", "Pay [90] € by [Friday], très vite.[ Or else]"]
        );
        assert_eq!(marked("", "new text"), ["", "[new text]"]);
        assert_eq!(marked("same", "same"), ["same", "same"]);
    }

    #[test]
    fn texts_that_differ_too_much_are_one_edit() {
        let [old, new] = ["a ", "b "].map(|word| word.repeat(MAX_EDITS));
        assert_eq!(
            marked(&format!("So {old}"), &format!("So {new}")),
            [format!("So [{old}]"), format!("So [{new}]")]
        );
    }

    #[test]
    fn what_is_left_unmarked_is_the_same_in_both() {
        let text = |number: usize| {
            String::from_iter(
                format!("{number:b}").chars().skip(1).map(|bit| if bit == '0' { '.' } else { '!' }),
            )
        };
        for (before, after) in (1..64).flat_map(|one| (1..64).map(move |other| (text(one), text(other)))) {
            let sides = edits(&before, &after);
            let whole = sides.clone().map(|side| String::from_iter(side.iter().map(|piece| piece.0)));
            let [old, new] = sides
                .map(|side| String::from_iter(side.iter().filter(|piece| !piece.1).map(|piece| piece.0)));
            assert_eq!((whole, old), ([before.clone(), after.clone()], new));
        }
    }
}
