//! The usual ways in which a list says that it goes on, for when the profile names none or misspells it.

use pubtx_contract::Json;

use crate::response::Response;

const TOTAL_HEADERS: [&str; 5] =
    ["x-total-count", "x-total", "total-count", "x-wp-total", "x-pagination-total-count"];
const TOTAL_MEMBERS: [&str; 6] = ["total", "totalcount", "totalitems", "totalresults", "totalsize", "count"];
const CURSOR_MEMBERS: [&str; 10] = [
    "istruncated",
    "cursor",
    "continue",
    "continuation",
    "continuationtoken",
    "pagetoken",
    "after",
    "more",
    "hasmore",
    "truncated",
];
/// As in `{"meta": {"paging": {"next": …}}}`.
const MAX_DEPTH: usize = 3;
/// As in `{"data": {"team": {"issues": {"pageInfo": {"hasNextPage": …}}}}}`.
const MAX_GRAPHQL_DEPTH: usize = 8;

pub(crate) fn total(response: &Response) -> Option<usize> {
    let in_body = || {
        let is_total = |name: &str, _: &Json| TOTAL_MEMBERS.contains(&&*plain(name));
        let body = response.json.as_ref()?;
        body.at(&find(body, MAX_DEPTH, &is_total)?)?.scalar()
    };
    TOTAL_HEADERS.iter().find_map(|name| response.header(name)).or_else(in_body)?.parse().ok()
}

/// The pointer of a member beside the items that is set, and named like a way to the next page or nearly
/// like the profile's `cursor`.
pub(crate) fn member(body: &Json, cursor: Option<&str>) -> Option<String> {
    let declared = cursor.and_then(|cursor| cursor.rsplit('/').next()).map(plain);
    let leads_on = |name: &str, value: &Json| {
        let name = plain(name);
        let is_set = match value {
            Json::Null | Json::Bool(false) | Json::Array(_) => false,
            Json::String(text) | Json::Number(text) => !matches!(text.as_str(), "" | "0" | "false"),
            Json::Object(members) => name == "next" && !members.is_empty(),
            Json::Bool(true) => true,
        };
        // A `nextSyncToken` marks the last page, and leads to no other.
        let is_named_so = (name.contains("next") && !name.contains("sync"))
            || CURSOR_MEMBERS.contains(&&*name)
            || declared.as_ref().is_some_and(|declared| strsim::osa_distance(declared, &name) <= 1);
        is_set && is_named_so
    };
    find(body, MAX_DEPTH, &leads_on).or_else(|| {
        find(body, MAX_GRAPHQL_DEPTH, &|name, value| name == "hasNextPage" && *value == Json::Bool(true))
    })
}

/// So that `nextPage`, `next_page` and `next-page` are one name.
fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).take(64).collect::<String>().to_lowercase()
}

/// It does not look into arrays, where the items are.
fn find(value: &Json, depth: usize, test: &dyn Fn(&str, &Json) -> bool) -> Option<String> {
    let Json::Object(members) = value else { return None };
    members.iter().filter(|_| depth > 0).find_map(|(name, value)| {
        let below = if test(name, value) { String::new() } else { find(value, depth - 1, test)? };
        Some(format!("{}{below}", Json::pointer_to(name)))
    })
}
