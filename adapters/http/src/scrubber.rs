//! Takes secrets out of what a provider says.

use std::borrow::Cow;

use pubtx_contract::Json;
use secrecy::{ExposeSecret, SecretString};

/// Anything shorter is no secret, and would match by chance.
const MIN_SCRUBBED_LENGTH: usize = 4;
pub(crate) const MASK: &str = "[secret]";

/// Knows a credential however a provider echoes it: with any of its signs escaped for a URL, JSON or HTML.
#[derive(Clone, Default)]
pub(crate) struct Scrubber(Vec<SecretString>);

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

/// The ways to write a sign, the sign itself last. Their case does not matter.
fn spellings(sign: char) -> Vec<String> {
    let number = u32::from(sign);
    let by_name = match sign {
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        '"' => "&quot;",
        '\'' => "&apos;",
        '/' => "\\/",
        ' ' => "+",
        _ => "",
    };
    let percents =
        |percent: &str| sign.to_string().bytes().map(|byte| format!("{percent}{byte:02x}")).collect();
    let escapes = [
        // A URL in a URL, or JSON in JSON, is escaped twice.
        percents("%25"),
        by_name.replace('\\', r"\\"),
        percents("%"),
        sign.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        format!("&#{number};"),
        format!("&#{number:03};"),
        format!("&#x{number:x};"),
        by_name.to_owned(),
        sign.escape_default().to_string(),
    ];
    escapes.into_iter().filter(|escape| escape.len() > 1 || escape == "+").chain([sign.to_string()]).collect()
}

/// What follows the secret, if `text` starts with it in any spelling.
fn after<'a>(secret: &[Vec<String>], text: &'a str) -> Option<&'a str> {
    secret.iter().try_fold(text, |text, ways| {
        ways.iter().find_map(|way| {
            let (start, rest) = text.split_at_checked(way.len())?;
            (start == way || (way.len() > 1 && start.eq_ignore_ascii_case(way))).then_some(rest)
        })
    })
}

fn masked<'a>(text: Cow<'a, str>, secret: &str) -> Cow<'a, str> {
    if !secret.split(|letter| !is_plain(letter)).all(|run| text.contains(run)) {
        return text;
    }
    let text = if text.contains(secret) { text.replace(secret, MASK).into() } else { text };
    if secret.chars().all(is_plain) {
        return text;
    }
    let ways = |letter| if is_plain(letter) { vec![letter.to_string()] } else { spellings(letter) };
    let secret = Vec::from_iter(secret.chars().map(ways));
    let (mut cleaned, mut done) = (String::new(), 0);
    for (place, _) in text.char_indices() {
        if place >= done
            && let Some(rest) = after(&secret, &text[place..])
        {
            cleaned.extend([&text[done..place], MASK]);
            done = text.len() - rest.len();
        }
    }
    if done == 0 { text } else { (cleaned + &text[done..]).into() }
}

impl Scrubber {
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= MIN_SCRUBBED_LENGTH {
            self.0.push(secret.into());
        }
    }

    pub fn include(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn finds(&self, text: &str) -> bool {
        matches!(self.cleaned(text), Cow::Owned(_))
    }

    pub fn clean(&self, text: &str) -> String {
        self.cleaned(text).into_owned()
    }

    pub fn cleaned<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().map(SecretString::expose_secret).fold(text.into(), masked)
    }

    /// JSON and XML can spell any character as an escape, which only the parsed form undoes.
    pub fn clean_body(&self, text: &str, parsed: Option<&Json>) -> String {
        let canonical =
            parsed.filter(|_| memchr::memchr2(b'\\', b'&', text.as_bytes()).is_some()).map(Json::canonical);
        self.clean(canonical.as_deref().filter(|canonical| self.finds(canonical)).unwrap_or(text))
    }
}

#[cfg(test)]
mod tests {
    use super::Scrubber;

    #[test]
    fn a_secret_is_masked_however_its_signs_are_escaped() {
        let mut scrubber = Scrubber::default();
        scrubber.add(r#"a+b/c=d&e%f g'h"i\jé"#);
        for echo in [
            r#"a+b/c=d&e%f g'h"i\jé"#,
            "a%2Bb%2Fc%3Dd%26e%25f%20g%27h%22i%5Cj%C3%A9",
            "a%252Bb%252Fc%253Dd%2526e%2525f%2520g%2527h%2522i%255Cj%25C3%25A9",
            r#"a+b\\/c=d&e%f g'h"i\jé"#,
            "a%2bb/c%3dd%26e%25f+g'h%22i%5cj%c3%a9",
            r"a+b/c=d&amp;e%f g&#039;h&quot;i\jé",
            r"a&#43;b&#x2F;c&#x3D;d&amp;e%f g&#x27;h&#34;i\j&#233;",
            r#"a\u002Bb\/c=d\u0026e%f g'h\"i\\j\u00e9"#,
        ] {
            assert_eq!(scrubber.clean(&format!("é {echo}{echo}.")), "é [secret][secret].", "{echo}");
        }
        assert!(!scrubber.finds(r#"a+b/c=d&e%f g'h"i\j"#) && !scrubber.finds("a b c d e f g h i j"));
    }
}
