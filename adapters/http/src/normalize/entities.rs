//! HTML character references.

use quick_xml::escape::resolve_xml_entity;

use super::{rewrite_after, up_to};

pub(crate) fn decode(text: &str) -> String {
    rewrite_after(text, '&', |_, rest| {
        let name = up_to(rest, b';')?;
        Some((character(name)?.into(), name.len() + 1))
    })
}

fn character(name: &str) -> Option<char> {
    let numbered = |digits: &str, radix| {
        let is_number = digits.chars().all(|digit| digit.is_digit(radix));
        char::from_u32(u32::from_str_radix(digits, radix).ok().filter(|_| is_number)?)
    };
    let Some(digits) = name.strip_prefix('#') else { return resolve_xml_entity(name)?.chars().next() };
    digits.strip_prefix(['x', 'X']).map_or_else(|| numbered(digits, 10), |digits| numbered(digits, 16))
}
