//! The AT Protocol shows a link, a hashtag or a mention only where a record's facets mark it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use http::Method;
use parking_lot::Mutex;
use pubtx_contract::{Call, Json, Miss, Purpose};
use regex::Regex;

use crate::request::{Common, Endpoint};
use crate::requester::Requester;
use crate::template::Template;

const MAX_TAG_LETTERS: usize = 64;
/// Each costs a request. A post has room for fewer.
const MAX_MENTIONS: usize = 64;
const MAX_KNOWN_HANDLES: usize = 10_000;

/// Each begins a word. A tag ends before its closing signs, and is more than digits.
static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let link = r#"(?<link>(?i:https?)://[^\s/.,;:!?)"'”’»]\S*)"#;
    let mention = r"(?<mention>@(?:[a-zA-Z0-9][a-zA-Z0-9-]*\.)+[a-zA-Z][a-zA-Z0-9-]*[a-zA-Z0-9])";
    let tag = r"(?<tag>[#＃]\S*?[^\s\d\p{P}](?:\S*[^\s\p{P}])?)";
    Regex::new(&format!(r"(?:^|[\s(])(?:{link}|{mention})|(?:^|\s){tag}")).ok()
});

#[derive(Debug, PartialEq)]
enum Mark<'a> {
    Link(&'a str),
    Mention(&'a str),
    Tag(&'a str),
}

/// With the bytes that each covers.
fn marks_in(text: &str) -> Vec<(Range<usize>, Mark<'_>)> {
    let found = PATTERN.iter().flat_map(|pattern| pattern.captures_iter(text));
    let marks = found.filter_map(|found| {
        if let Some(link) = found.name("link") {
            let is_closing =
                |sign| ".,;:!?\"'”’»".contains(sign) || (sign == ')' && !link.as_str().contains('('));
            let url = link.as_str().trim_end_matches(is_closing);
            return Some((link.start()..link.start() + url.len(), Mark::Link(url)));
        }
        if let Some(mention) = found.name("mention") {
            return Some((mention.range(), Mark::Mention(mention.as_str().trim_start_matches('@'))));
        }
        let tag = found.name("tag")?;
        let name = tag.as_str().strip_prefix(['#', '＃'])?;
        // With a variation selector, the sign is an emoji.
        let is_tag = name.chars().count() <= MAX_TAG_LETTERS && !name.starts_with('\u{fe0f}');
        is_tag.then(|| (tag.range(), Mark::Tag(name)))
    });
    marks.collect()
}

/// What each handle of an intent stood for, by the intent's key, so that a resend says the same.
#[derive(Default)]
pub(crate) struct Handles(Mutex<HashMap<(String, String), Option<String>>>);

impl Requester {
    pub async fn facets_in(&self, text: &str, call: &dyn Call) -> Result<Vec<Json>, Miss> {
        let (mut facets, mut mentions) = (Vec::new(), 0..MAX_MENTIONS);
        for (bytes, mark) in marks_in(text) {
            let (kind, member, value) = match mark {
                Mark::Link(url) => ("link", "uri", url.to_owned()),
                Mark::Tag(name) => ("tag", "tag", name.to_owned()),
                Mark::Mention(_) if mentions.next().is_none() => continue,
                Mark::Mention(handle) => match self.did_of(handle.to_lowercase(), call).await? {
                    Some(did) => ("mention", "did", did),
                    None => continue,
                },
            };
            let [start, end] = [bytes.start, bytes.end].map(|place| Json::Number(place.to_string()));
            let kind = Json::String(format!("app.bsky.richtext.facet#{kind}"));
            facets.push(Json::object([
                (
                    "features",
                    Json::Array(vec![Json::object([("$type", kind), (member, Json::String(value))])]),
                ),
                ("index", Json::object([("byteEnd", end), ("byteStart", start)])),
            ]));
        }
        Ok(facets)
    }

    /// `None` if nobody has the handle, which then stays text.
    async fn did_of(&self, handle: String, call: &dyn Call) -> Result<Option<String>, Miss> {
        let entry = (self.key.clone(), handle);
        if let Some(known) = self.account.handles.0.lock().get(&entry) {
            return Ok(known.clone());
        }
        let target =
            (Purpose::ReadBack, Method::GET, Template::literal("/xrpc/com.atproto.identity.resolveHandle"));
        let endpoint = Arc::new(Endpoint::new(target, (None, None), &Common::default(), &[]));
        let mut request = self.request(&endpoint, &self.values())?;
        request.add_query("handle", &entry.1);
        // The handle is the payload's, and anyone may ask.
        (request.shows_content, request.is_anonymous) = (true, true);
        let reply = self.read(request, call).await?;
        let did = reply.response.at("/did").and_then(Json::scalar).filter(|_| reply.response.is_success());
        if did.is_none() && !(reply.response.status == 400 && reply.response.at("/error").is_some()) {
            return Err(reply.miss("it names no account for a mention"));
        }
        let mut known = self.account.handles.0.lock();
        if known.len() >= MAX_KNOWN_HANDLES {
            known.clear();
        }
        Ok(known.entry(entry).or_insert(did.map(str::to_owned)).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::{Mark, marks_in};

    #[test]
    fn marks_cover_bytes_and_leave_closing_signs_out() {
        let text = "é (https://a.example/x). @Bob.example, a@b.example #día! #1 #️⃣ x#no https://w.example/A_(b) #2027a";
        let shown = Vec::from_iter(marks_in(text).into_iter().map(|(bytes, mark)| (&text[bytes], mark)));
        assert_eq!(
            shown,
            [
                ("https://a.example/x", Mark::Link("https://a.example/x")),
                ("@Bob.example", Mark::Mention("Bob.example")),
                ("#día", Mark::Tag("día")),
                ("https://w.example/A_(b)", Mark::Link("https://w.example/A_(b)")),
                ("#2027a", Mark::Tag("2027a")),
            ]
        );
    }

    #[test]
    fn a_scheme_before_a_closing_quote_is_no_link() {
        assert_eq!(marks_in(" https://\" “it starts with https://”"), []);
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{Mark, marks_in};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_mark_is_found_at_its_bytes_after_any_text(
            words in prop::collection::vec(
                ("([a-zé語🎉]{1,4}[ \n\u{a0}]){0,2}", r"https://a\.example/[a-zé]{0,4}|@[a-z]{1,4}\.example|[#＃][a-zé語][a-zé0-9]{0,4}", "[.,!?”]{0,2}[ \n]"),
                0..4,
            ),
        ) {
            let (mut text, mut expected) = (String::new(), Vec::new());
            for (before, marked, after) in &words {
                let start = text.len() + before.len();
                expected.push(start..start + marked.len());
                text.extend([before, marked, after].map(String::as_str));
            }
            prop_assert_eq!(Vec::from_iter(marks_in(&text).into_iter().map(|(bytes, _)| bytes)), expected);
        }

        #[test]
        fn marks_never_overlap_and_each_covers_what_it_names(text in "( https://| @| #| ＃|a\\.example|[é🎉1.()\"”\u{fe0f}\n ]){0,10}") {
            let mut end = 0;
            for (bytes, mark) in marks_in(&text) {
                prop_assert!(end <= bytes.start);
                end = bytes.end;
                let covered = &text[bytes];
                let (named, name) = match mark {
                    Mark::Link(url) => (covered.strip_prefix("https://"), &url["https://".len()..]),
                    Mark::Mention(handle) => (covered.strip_prefix('@'), handle),
                    Mark::Tag(tag) => (covered.strip_prefix(['#', '＃']), tag),
                };
                prop_assert!(named == Some(name) && !name.is_empty() && !name.contains(char::is_whitespace), "{}", covered);
            }
        }
    }
}
