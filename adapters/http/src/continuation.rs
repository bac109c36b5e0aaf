//! The usual ways in which a list says that it goes on, for when the profile names none or misspells it.

use pubtx_contract::Json;

use crate::request::Request;
use crate::response::Response;

const TOTAL_HEADERS: [&str; 5] =
    ["x-total-count", "x-total", "total-count", "x-wp-total", "x-pagination-total-count"];
const TOTAL_MEMBERS: [&str; 6] = ["total", "totalcount", "totalitems", "totalresults", "totalsize", "count"];
/// These count as a whole name, and as one word of a header's name.
const CURSOR_WORDS: [&str; 3] = ["cursor", "continuation", "continuationtoken"];
/// These count only as a whole name, or `Retry-After` would lead to a next page.
const CURSOR_NAMES: [&str; 7] =
    ["istruncated", "continue", "pagetoken", "after", "more", "hasmore", "truncated"];
const SIZE_NAMES: [&str; 10] =
    ["limit", "perpage", "pagesize", "size", "count", "maxresults", "maxkeys", "maxitems", "first", "top"];
/// What servers take as a page's size when they are not asked, or are asked for too much.
const USUAL_PAGE_SIZES: [usize; 11] = [10, 15, 20, 25, 30, 50, 100, 200, 250, 500, 1000];
/// As in `{"meta": {"paging": {"next": …}}}`.
const MAX_DEPTH: usize = 3;
/// As in `{"data": {"team": {"issues": {"pageInfo": {"hasNextPage": …}}}}}`.
const MAX_GRAPHQL_DEPTH: usize = 8;

pub(crate) fn total(response: &Response) -> Option<usize> {
    let in_body = || scalar_named(response.json.as_ref()?, &TOTAL_MEMBERS);
    let in_range = || Some(response.header("content-range")?.rsplit_once('/')?.1);
    TOTAL_HEADERS
        .iter()
        .find_map(|name| response.header(name))
        .or_else(in_range)
        .or_else(in_body)?
        .parse()
        .ok()
}

/// The pointer of a member beside the items that is set, and named like a way to the next page or nearly
/// like the profile's `cursor`.
pub(crate) fn member(body: &Json, cursor: Option<&str>, pages_read: usize) -> Option<String> {
    let declared = cursor.and_then(|cursor| cursor.rsplit('/').next()).map(plain);
    let leads_on = |name: &str, value: &Json| {
        let name = plain(name);
        let is_set = match value {
            Json::Null | Json::Bool(false) | Json::Array(_) => false,
            Json::String(text) | Json::Number(text) => is_set(text),
            Json::Object(members) => name == "next" && !members.is_empty(),
            Json::Bool(true) => true,
        };
        let is_named_so = names_next_page(&name)
            || declared.as_ref().is_some_and(|declared| strsim::osa_distance(declared, &name) <= 1);
        let says_more = match value {
            Json::Bool(false) => matches!(&*name, "islast" | "islastpage" | "last" | "lastpage" | "done"),
            // An offset that is no number is a cursor.
            Json::String(text) if name == "offset" => is_set && text.parse::<u64>().is_err(),
            Json::Array(links) if name == "links" || name == "link" => links.iter().any(|link| {
                ["/rel", "/relation"].iter().any(|at| link.at(at).and_then(Json::scalar) == Some("next"))
            }),
            _ => value.scalar().is_some_and(|count| counts_more_pages(&name, count, pages_read)),
        };
        says_more || (is_set && is_named_so)
    };
    find(body, MAX_DEPTH, &leads_on).or_else(|| {
        find(body, MAX_GRAPHQL_DEPTH, &|name, value| name == "hasNextPage" && *value == Json::Bool(true))
    })
}

/// The name of a header that is set, and named like a way to the next page.
pub(crate) fn header(response: &Response, pages_read: usize) -> Option<&str> {
    let leads_on = |name: &str| {
        // Next.js and Nextcloud have headers of their own.
        let has_word = name
            .split('-')
            .any(|word| matches!(word, "next" | "nextpage" | "nexttoken") || CURSOR_WORDS.contains(&word));
        (has_word && !name.contains("sync")) || names_cursor(&plain(name.trim_start_matches("x-")))
    };
    response.headers.keys().map(http::HeaderName::as_str).find(|name| {
        let value = response.header(name);
        (leads_on(name) && value.is_none_or(is_set))
            || value.is_some_and(|count| counts_more_pages(&plain(name), count, pages_read))
    })
}

/// Whether a page has as many items as were asked for, or as servers usually allow, from `least_usual` up.
pub(crate) fn is_full_page(request: &Request, count: usize, least_usual: usize) -> bool {
    let in_query =
        request.url.query_pairs().find(|(name, _)| SIZE_NAMES.contains(&&*plain(name))).map(|(_, size)| size);
    let in_body = || scalar_named(request.tree.as_ref()?, &SIZE_NAMES).map(Into::into);
    let asked = in_query.or_else(in_body).and_then(|size| size.parse().ok());
    count > 0 && (asked == Some(count) || (count >= least_usual && USUAL_PAGE_SIZES.contains(&count)))
}

fn counts_more_pages(name: &str, count: &str, pages_read: usize) -> bool {
    let is_count = name == "pages"
        || ["totalpages", "pagecount", "lastpage", "numpages"].iter().any(|end| name.ends_with(end));
    is_count && count.parse().is_ok_and(|count: usize| count > pages_read)
}

fn is_set(text: &str) -> bool {
    !matches!(text, "" | "0" | "false" | "null")
}

/// A `nextSyncToken` marks the last page, and leads to no other.
fn names_next_page(name: &str) -> bool {
    (name.contains("next") && !name.contains("sync")) || names_cursor(name)
}

fn names_cursor(name: &str) -> bool {
    CURSOR_WORDS.contains(&name) || CURSOR_NAMES.contains(&name)
}

/// So that `nextPage`, `next_page` and `next-page` are one name.
fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphabetic).take(64).collect::<String>().to_lowercase()
}

/// The text or number of the first member that has one of these names.
fn scalar_named<'a>(body: &'a Json, names: &[&str]) -> Option<&'a str> {
    body.at(&find(body, MAX_DEPTH, &|name, _| names.contains(&&*plain(name)))?)?.scalar()
}

/// The pointer of the first member that passes the test. Arrays are skipped, since they hold the items.
fn find(value: &Json, depth: usize, test: &dyn Fn(&str, &Json) -> bool) -> Option<String> {
    let Json::Object(members) = value else { return None };
    members.iter().filter(|_| depth > 0).find_map(|(name, value)| {
        let below = if test(name, value) { String::new() } else { find(value, depth - 1, test)? };
        Some(format!("{}{below}", Json::pointer_to(name)))
    })
}
