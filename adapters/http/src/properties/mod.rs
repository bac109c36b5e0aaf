//! Seeded property tests of placeholder encoding, and a bounded fuzz of the parsers in this crate.

mod answers;
mod values;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubtx_config::TomlFile;
use pubtx_contract::{Json, Span, Time};
use url::Url;

use crate::normalize::{Normalizer, Spelling};
use crate::response::Response;
use crate::template::{Template, Values};
use crate::urls::same_origin;
use crate::{BUILT_IN, Profile};

const AWKWARD: &str = r"(?s)(.|[./?#&=%+ {}:@\\]|%2e|\.\.){0,8}";
const NORMALIZERS: [Normalizer; 10] = [
    Normalizer::Trim,
    Normalizer::Newlines,
    Normalizer::Lowercase,
    Normalizer::HtmlEntities,
    Normalizer::UnwrapLinks,
    Normalizer::Stringify,
    Normalizer::Subset,
    Normalizer::EmojiNames,
    Normalizer::LocalMentions,
    Normalizer::EmptyIsUnset,
];

fn template(source: &str) -> Template {
    source.to_owned().try_into().unwrap()
}

fn built_in(name: &str) -> Profile {
    Profile::parse(&TomlFile::new(name, crate::built_in(name).unwrap())).unwrap()
}

fn with_header(name: &'static str, value: &str) -> Response {
    let headers = HeaderValue::from_str(value).ok().map(|value| (name.parse().unwrap(), value));
    Response::new(200, HeaderMap::from_iter(headers), Vec::new())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_value_stays_one_path_segment_and_one_query_value(key in AWKWARD, account in AWKWARD) {
        let values = Values { key: &key, account: &account, ..Values::NONE };
        let Ok(path) = template("/a/{key}/b?q={account}&r=1").url(&values) else {
            prop_assert!(["", ".", ".."].contains(&&*key));
            return Ok(());
        };
        let url = Url::parse(&format!("https://api.example{path}")).unwrap();
        let segments = url.path_segments().unwrap().map(|segment| percent_decode_str(segment).decode_utf8().unwrap());
        prop_assert_eq!(segments.collect::<Vec<_>>(), ["a", &key, "b"]);
        let pairs: Vec<_> = url.query_pairs().into_owned().collect();
        prop_assert_eq!(pairs, [("q".into(), account), ("r".into(), "1".into())]);
    }

    #[test]
    fn a_value_reaches_a_header_whole_or_is_refused(key in "[ -~]{0,4}[\r\n\0é]?[ -~]{0,4}") {
        let header = template("v={key}").header(&Values { key: &key, ..Values::NONE });
        prop_assert_eq!(header.ok(), (!key.contains(['\r', '\n', '\0', 'é'])).then(|| format!("v={key}")));
    }

    #[test]
    fn doubled_braces_are_text(text in AWKWARD) {
        let source = text.replace('{', "{{").replace('}', "}}");
        prop_assert_eq!(template(&source).text(&Values::NONE).unwrap(), text);
    }

    #[test]
    fn a_template_has_exactly_the_placeholders_that_were_written(pieces in prop::collection::vec(0..6_usize, 0..8)) {
        let (written, filled) = (["{key}", "{account}", "{{", "}}", "é", "key"], ["K", "A", "{", "}", "é", "key"]);
        let [source, expected] = [written, filled].map(|texts| pieces.iter().map(|piece| texts[*piece]).collect::<String>());
        let text = template(&source).text(&Values { key: "K", account: "A", ..Values::NONE });
        prop_assert_eq!(text, Ok(expected));
        for broken in ["{", "{kee}", "{params.}", "é}é"] {
            prop_assert!(Template::try_from([&source, "é", broken].concat()).is_err(), "{}", broken);
        }
    }

    #[test]
    fn the_next_link_is_found_wherever_it_stands(others in 0..3_usize, place: Index, relation in select(vec!["next", "\"next\"", "\"last NEXT\""])) {
        let mut links = vec![r#"</other?a=1,2>; title="next"; rel="prev""#.to_owned(); others];
        let without = with_header("link", &links.join(", "));
        prop_assert_eq!(without.next_link(), Ok(None));
        links.insert(place.index(others + 1), format!("</wanted;b,c>; rel={relation}"));
        let with = with_header("link", &links.join(", "));
        prop_assert_eq!(with.next_link(), Ok(Some("/wanted;b,c")));
    }

    #[test]
    fn a_damaged_link_header_never_yields_a_target_that_it_lacks(header in r#"(<|>|;|,| |"|=|rel=|next|/a|é|</b>; rel=next){0,12}"#) {
        if let Ok(Some(target)) = with_header("link", &header).next_link() {
            let enclosed = format!("<{target}>");
            prop_assert!(header.contains(&enclosed) && header.contains("next"));
        }
    }

    #[test]
    fn a_providers_url_never_leaves_its_origin(reference in r"(/|\\|\.\.|:|@|https?:|api\.example|other\.example|443|\t){0,7}") {
        if let Some(url) = same_origin(&Url::parse("https://api.example/a").unwrap(), &reference) {
            prop_assert!(url.as_str().starts_with("https://api.example/"), "{}", url);
        }
    }

    #[test]
    fn a_retry_after_is_bounded(value in r"(-|[0-9]{1,12}|\.|e|inf|NaN|Sun, 06 Nov 9994 08:49:37 GMT){1,4}") {
        let wait = with_header("retry-after", &value).retry_after(&[], Time::EPOCH);
        prop_assert!(wait.is_none_or(|wait| (Span::ZERO..=Span::MAX).contains(&wait)));
    }

    #[test]
    fn no_normalizer_lets_a_shortened_text_pass(kept in r"([a-zA-Z<>|&;:@ ]|&amp;|&#x41;|:tada:|<https://a>|\r\n){0,8}", lost in "[a-z]{1,4}") {
        let (sent, read) = (Json::String(format!("{kept}{lost}")), Json::String(kept));
        let spelling = Spelling { normalizers: NORMALIZERS.into(), hosts: vec!["here.example".into()] };
        prop_assert!(!spelling.matches(&sent, Some(&read)));
    }

    #[test]
    fn a_damaged_profile_loads_or_names_its_file_and_cause(
        (name, text) in select(BUILT_IN),
        edits in prop::collection::vec(any::<(Index, Index, bool)>(), 1..4),
    ) {
        let mut lines: Vec<_> = text.lines().collect();
        for (to, from, is_cut) in edits {
            let line = *from.get(&lines);
            *to.get_mut(&mut lines) = if is_cut { "" } else { line };
        }
        match Profile::parse(&TomlFile::new(name, lines.join("\n"))) {
            Ok(profile) => prop_assert!(!profile.outlines().is_empty()),
            Err(error) => prop_assert!(error.file == name && !error.cause.is_empty()),
        }
    }
}
