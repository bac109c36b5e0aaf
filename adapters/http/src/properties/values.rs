//! Values on their way into a request, and back out of a resource.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use pubtx_contract::{Intent, Json};
use url::{Url, form_urlencoded};

use super::{AWKWARD, built_in, template};
use crate::account_urls::{AccountUrl, Trust};
use crate::codec::Codec;
use crate::normalize::{Normalizer, Spelling};
use crate::profile::IdSource;
use crate::template::Values;
use crate::{Profile, payload, xml};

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
}
