//! Values on their way into a request, and back out of a resource.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use pubtx_contract::{Intent, Json};
use unicode_normalization::UnicodeNormalization;
use url::{Url, form_urlencoded};

use super::{AWKWARD, built_in, template};
use crate::account_urls::{AccountUrl, Trust};
use crate::codec::Codec;
use crate::names::{Skeleton, as_name};
use crate::normalize::{Normalizer, Spelling};
use crate::profile::IdSource;
use crate::template::Values;
use crate::{Profile, number, payload, xml};

static GITEA: LazyLock<Profile> = LazyLock::new(|| built_in("gitea"));

fn normal(normalizer: Normalizer, text: &str) -> String {
    Spelling { normalizers: vec![normalizer], hosts: vec!["here.example".into()] }.normal(text)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_styled_value_never_leaves_its_place_in_the_path(key in AWKWARD, source in select(vec!["/a/{key|path}/b", "/a/{key|encoded}/b"])) {
        let values = Values { key: &key, ..Values::NONE };
        if let Ok(path) = template(source).url(&values) {
            // The parser would resolve a `..`, and take a `?` or a `#` for the path's end.
            let url = Url::parse(&format!("https://api.example{path}")).unwrap();
            prop_assert_eq!(url.path(), path.as_str());
        }
    }

    #[test]
    fn an_id_of_two_parts_gives_both_back(first in AWKWARD, second in AWKWARD) {
        let source = IdSource::try_from(toml::Value::Array(vec!["/0".into(), "/1".into()])).unwrap();
        let body = Json::Array(vec![Json::String(first.clone()), Json::String(second.clone())]);
        let id = source.in_body().unwrap().find(&body, &Values::NONE);
        prop_assert_eq!(id.is_none(), first.is_empty() || second.is_empty());
        if let Some(id) = id {
            let values = Values { id: &id, ..Values::NONE };
            prop_assert_eq!(["{id.0}", "{id.1}"].map(|part| template(part).text(&values).unwrap()), [first, second]);
        }
    }

    #[test]
    fn a_form_has_exactly_the_payloads_fields(fields in prop::collection::btree_map("[a-z&=é +]{1,4}", AWKWARD, 0..4)) {
        let members = fields.iter().map(|(name, text)| (name.clone(), Json::String(text.clone())));
        let body = Codec::Form.encode(&Json::Object(members.collect())).unwrap();
        prop_assert_eq!(form_urlencoded::parse(body.as_bytes()).into_owned().collect::<BTreeMap<_, _>>(), fields);
    }

    #[test]
    fn escaping_is_undone_once(text in r#"([a-z<>&;#'"\r\n]|é|&amp;|&#x41;|&copy;){0,8}"#) {
        prop_assert_eq!(normal(Normalizer::HtmlEntities, &xml::escape(&text).unwrap()), text);
    }

    #[test]
    fn only_a_local_mention_loses_its_domain(user in "[A-Za-z][A-Za-z0-9_]{0,6}") {
        let (text, lower) = (format!("hi @{user}@Here.example, @{user}@there.example."), user.to_lowercase());
        prop_assert_eq!(normal(Normalizer::LocalMentions, &text), format!("hi @{lower}, @{lower}@there.example."));
    }

    #[test]
    fn a_marker_is_found_after_any_text(text in r"(<!-- pubtx:|-->|[a-z]{1,30}|é|\n| ){0,6}") {
        let operation = &GITEA.operations["issue"];
        let (marker, key) = (operation.marker.as_ref().unwrap(), operation.spell(Intent::default().key()));
        let mut resource = Json::Object([("body".to_owned(), Json::String(text))].into_iter().collect());
        payload::add_key(operation, &mut resource, &key).unwrap();
        let keys = marker.keys_in(&resource, key.len());
        prop_assert!(keys.contains(&key.as_str()) && marker.is_intact(&resource, &keys));
    }

    #[test]
    fn a_wildcard_admits_only_hosts_under_its_domain(text in r"https?://(a|\.|example\.com|\.example\.com|@|:443|:8443|/|\\|#|%2e){1,5}") {
        if let Ok(url) = Url::parse(&text) {
            let origin = url.origin().ascii_serialization();
            let is_under = origin.starts_with("https://") && origin.ends_with(".example.com");
            let trust = AccountUrl::parse("https://*.example.com").unwrap().trust_in(&url);
            prop_assert_eq!(trust, is_under.then_some(Trust::Chosen));
        }
    }

    #[test]
    fn only_a_pattern_without_a_star_lists_an_origin(text in r"https?://(\*|\.|a|example|:8443|/|@|\?){1,5}") {
        if let Some(pattern) = AccountUrl::parse(&text) {
            let url = Url::parse(&text.replace('*', "tenant")).unwrap();
            let trust = if text.contains('*') { Trust::Chosen } else { Trust::Listed };
            prop_assert_eq!(pattern.trust_in(&url), Some(trust));
        }
    }

    #[test]
    fn a_name_looks_like_ours_however_a_server_rewrites_it(name in "[a-zA-Z0-9éÅñ語 ._&<-]{1,12}") {
        let decomposed: String = name.nfd().collect();
        prop_assert_eq!(as_name(&format!(" {decomposed} ")), name.trim());
        let in_ascii = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), ".");
        let without_accents = decomposed.replace(['\u{301}', '\u{303}', '\u{30a}'], "");
        for shown in [name.to_uppercase(), xml::escape(&name).unwrap(), decomposed, in_ascii, without_accents] {
            prop_assert!(Skeleton::of(&shown).may_come_from(&Skeleton::of(&name)), "{}", shown);
        }
    }

    #[test]
    fn only_a_long_start_of_a_name_looks_like_it(start in "[a-z0-9]{1,40}", rest in r"\.?[a-z0-9]{1,6}") {
        let (cut, whole) = (Skeleton::of(&start), Skeleton::of(&format!("{start}{rest}")));
        prop_assert_eq!(cut.may_come_from(&whole), start.len() >= 24);
        prop_assert!(!whole.may_come_from(&cut));
    }

    #[test]
    fn numbers_are_equal_by_value_to_the_last_digit(first in "-?[1-9]", rest in "[0-9]{1,30}", zeros in "0{0,3}") {
        let (whole, scaled) = (format!("{first}{rest}"), |more| format!("{first}.{rest}{zeros}{more}e{}", rest.len()));
        prop_assert!(number::are_equal(&whole, &scaled("")) && !number::are_equal(&whole, &scaled("1")));
    }

    #[test]
    fn markdown_loses_its_emphasis_and_keeps_its_words_and_targets(
        words in prop::collection::vec(("[a-zé]{1,4}", select(vec!["", "*", "_", "**", "`"]), select(vec![" ", "\n", "\n\n", "\n\n- "])), 0..5),
        target in "/[a-z]{1,4}",
    ) {
        let written: String = words.iter().map(|(word, sign, gap)| format!("{sign}{word}{sign}{gap}")).collect();
        let plain: String = words.iter().map(|(word, ..)| format!("{word} ")).collect();
        prop_assert_eq!(normal(Normalizer::Markdown, &format!("{written}[see]({target})")), format!("{plain}see({target})"));
    }
}
