use pubtx_contract::{Scan, Search, Time, Unmetered};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::{Api, KEY, json};
use crate::support::assert_has;

/// 2030-01-01T00:10:30Z
const SINCE: Time = Time::from_millis(1_893_456_630_000);

fn ours(id: u32) -> Value {
    json!({ "id": id, "author": "alice", "ref": KEY })
}

fn other(id: u32) -> Value {
    json!({ "id": id, "author": "alice" })
}

fn page(items: &[Value]) -> ResponseTemplate {
    json(200, json!({ "items": items }))
}

/// The scan of these pages, and the query of each request.
async fn scan(lookup: &str, pages: Vec<ResponseTemplate>) -> (Scan, Vec<String>) {
    let api = Api::post(&format!(
        "marker.field = '/ref'\n[operations.post.lookup]\npath = '/posts'\nitems = '/items'\n{lookup}"
    ))
    .await;
    api.wire.on("GET /posts", pages).await;
    let scan = api.look_up(SINCE).await;
    (
        scan,
        api.wire
            .received("GET")
            .await
            .iter()
            .map(|request| request.url.query().unwrap_or_default().to_owned())
            .collect(),
    )
}

async fn doubt_of(lookup: &str, pages: Vec<ResponseTemplate>) -> Option<String> {
    let (scan, _) = scan(lookup, pages).await;
    pubtx_machine::doubt_about(&scan, SINCE, scan.began)
}

#[tokio::test]
async fn each_kind_of_paging_reaches_the_end() {
    let with = |items: &[Value], name: &str, value: Value| json(200, json!({ "items": items, name: value }));
    let link = r#"</posts?p=1>; rel="prev", </posts?p=2,3>; title="a, b"; rel="last next""#;
    for (next, pages, queries) in [
        (
            "next.link = true",
            vec![page(&[other(2)]).insert_header("link", link), page(&[ours(1)])],
            vec!["", "p=2,3"],
        ),
        (
            "next.url = '/more'",
            vec![with(&[other(2)], "more", json!("/posts?p=2")), page(&[ours(1)])],
            vec!["", "p=2"],
        ),
        (
            "next.url.header = 'X-More'",
            vec![page(&[other(2)]).insert_header("x-more", "?p=2"), page(&[ours(1)])],
            vec!["", "p=2"],
        ),
        (
            "next = { cursor.header = 'X-After', param = 'c' }",
            vec![page(&[other(2)]).insert_header("x-after", "k"), page(&[ours(1)])],
            vec!["", "c=k"],
        ),
        (
            "next = { offset = 0, param = 'skip' }",
            vec![page(&[other(2), other(3)]), page(&[ours(1)]), page(&[])],
            vec!["", "skip=2", "skip=3"],
        ),
        (
            "next = { cursor = '/next', param = 'c' }",
            vec![
                with(&[], "next", json!("a&b")),
                with(&[ours(1)], "next", json!(7)),
                with(&[ours(1)], "next", Value::Null),
            ],
            vec!["", "c=a%26b", "c=7"],
        ),
        (
            "next = { page = 1, param = 'p' }",
            vec![page(&[other(2)]), page(&[ours(1)]), page(&[])],
            vec!["", "p=2", "p=3"],
        ),
        (
            "next = { page = 0, param = 'p', end.status = [400] }",
            vec![page(&[ours(1)]), json(400, json!({}))],
            vec!["", "p=1"],
        ),
        (
            "next = { last_id = '/id', param = 'after' }\nmore = '/more'",
            vec![with(&[other(3), other(2)], "more", json!(true)), with(&[ours(1)], "more", json!(false))],
            vec!["", "after=2"],
        ),
    ] {
        let (scan, asked) = scan(next, pages).await;
        assert_eq!((scan.ours, scan.incomplete), (vec!["1".to_owned()], None), "{next}");
        assert_eq!(asked, queries);
    }
}

#[tokio::test]
async fn whatever_may_hide_an_item_casts_doubt_on_a_scan() {
    let (link, paged) =
        ("next.link = true", "next = { page = 1, param = 'p' }\ntotal = 'Total'\nmax_pages = 3");
    let counted = |items: &[Value], total: &str| page(items).insert_header("total", total);
    for (lookup, pages, doubt) in [
        ("", vec![json(500, json!({ "items": [] }))], "answered 500"),
        ("", vec![json(404, json!({ "items": [] }))], "answered 404"),
        ("", vec![json(200, json!({ "items": null }))], "has no list"),
        ("", vec![ResponseTemplate::new(200).set_body_string(r#"{"items": ["#)], "not with JSON"),
        ("", vec![page(&[json!("a bare id")])], "something other than resources"),
        ("", vec![page(&[json!({ "author": "alice", "ref": KEY })])], "no usable id"),
        ("more = '/more'", vec![page(&[])], "whether there is more"),
        ("more = '/more'", vec![json(200, json!({ "items": [], "more": true }))], "shows no way"),
        (
            "incomplete.body.'/partial' = true",
            vec![json(200, json!({ "items": [], "partial": true }))],
            "says that the list is incomplete",
        ),
        (
            link,
            vec![page(&[]).insert_header("link", "<http://127.0.0.1:1/posts>; rel=next")],
            "another origin",
        ),
        (link, vec![page(&[]).insert_header("link", "/posts?p=2; rel=next")], "cannot be read"),
        (link, vec![page(&[]).insert_header("link", "</posts?p=2>; rel=next")], "loops"),
        (paged, vec![page(&[other(1)])], "max_pages"),
        (paged, vec![page(&[other(1)]), json(502, json!({}))], "answered 502"),
        (paged, vec![counted(&[other(3), other(2)], "2"), counted(&[], "1")], "shrank"),
        (paged, vec![counted(&[], "1")], "fewer items than it counts"),
        (paged, vec![page(&[])], "lacks the header"),
        ("", vec![page(&[]).insert_header("age", "5")], "a cache answered"),
        ("", vec![page(&[]).insert_header("link", "</posts?p=2>; rel=next")], "the list goes on"),
        (
            "next = { cursor = '/nxt', param = 'c' }",
            vec![json(200, json!({ "items": [other(1)], "next": "abc" }))],
            "the list goes on",
        ),
        (
            paged,
            vec![counted(&[other(3), other(2)], "3"), counted(&[other(2)], "3"), counted(&[], "3")],
            "2 of 3",
        ),
        (
            "next = { page = 1, param = 'p' }",
            vec![
                page(&[other(4), other(3)]),
                page(&[other(1)]),
                page(&[]),
                page(&[other(3), other(2)]),
                page(&[other(1)]),
                page(&[]),
            ],
            "a second scan lacks",
        ),
        ("next = { page = 1, param = 'p', end.status = [400] }", vec![json(400, json!({}))], "answered 400"),
    ] {
        assert_has(&doubt_of(lookup, pages).await.expect(doubt), doubt);
    }
}

#[tokio::test]
async fn only_our_marker_in_our_account_is_ours() {
    let foreign = json!({ "id": 3, "author": "bob", "ref": KEY });
    let (scan, _) = scan("", vec![page(&[ours(1), other(2), foreign, ours(4)])]).await;
    assert_eq!((scan.ours, scan.foreign_marker), (vec!["1".to_owned(), "4".to_owned()], Some("bob".into())));
}

#[tokio::test]
async fn a_marker_is_found_whatever_text_is_around_it() {
    let lead_in_key = format!("suffix = ' {}{{key}}'", &KEY[3..5]);
    for (marker, shown) in [
        ("suffix = ' #{key}'", json!(format!("#1 is #é fixed #{KEY}, and edited since"))),
        ("suffix = '--{key}'", json!(format!("ends in a dash ---{KEY}"))),
        (&lead_in_key, json!(format!("hello {}{KEY}", &KEY[3..5]))),
        ("label = 'tx-{key}'", json!(["bug", format!("tx-{KEY}")])),
        ("label = 'tx-{key}'", json!([{ "name": format!("tx-{KEY}") }])),
    ] {
        let api = Api::post(&format!(
            "marker = {{ field = '/note', {marker} }}\nlookup = {{ path = '/posts', items = '' }}"
        ))
        .await;
        api.wire.on("GET /posts", [json(200, json!([{ "id": 1, "author": "alice", "note": shown }]))]).await;
        assert_eq!(api.look_up(Time::EPOCH).await.ours, ["1"], "{marker}");
    }
}

#[tokio::test]
async fn a_time_floor_keeps_a_scan_short_and_allows_for_skew() {
    let (_, asked) =
        scan("floor = { param = 'since', format = 'rfc3339', allowance = '5m' }", vec![page(&[])]).await;
    assert_eq!(asked, ["since=2030-01-01T00%3A05%3A00Z"]);

    let at = |seconds: i64| page(&[json!({ "id": seconds, "at": 1_893_456_000 + seconds })]);
    let lookup = "next = { last_id = '/id', param = 'p' }\nfloor = { field = '/at', format = 'epoch', allowance = '5m' }";
    let (stopped, asked) = scan(lookup, vec![at(700), at(301), at(200), at(100)]).await;
    assert_eq!((stopped.incomplete, asked.len()), (None, 3));

    let oldest_first = page(&[100, 200].map(|id| json!({ "id": id, "at": 1_893_456_000 + id })));
    let (found, _) = scan(lookup, vec![oldest_first, page(&[ours(7)]), page(&[])]).await;
    assert_eq!(found.ours, ["7"]);
}

#[tokio::test]
async fn a_unique_name_is_ours_taken_free_or_in_doubt() {
    for (response, ids, is_taken, is_complete) in [
        (json(200, ours(1)), 1, false, true),
        (json(200, other(1)), 0, true, true),
        (json(200, json!({ "id": 1, "author": "Alice", "ref": KEY })), 0, false, true),
        (json(404, json!({})), 0, false, true),
        (json(403, ours(1)), 0, false, false),
        (json(200, json!({})), 0, false, false),
    ] {
        let api = Api::post("marker.field = '/ref'\nunique.path = '/names/{payload./text}'\ncreate.rules = [{ status = [409], means = 'exists' }]").await;
        api.wire.on("GET /names/hello", [response]).await;
        let scan = api.look_up(Time::EPOCH).await;
        assert_eq!(
            (scan.ours.len(), scan.name_taken_by.is_some(), scan.incomplete.is_none()),
            (ids, is_taken, is_complete)
        );
    }
}

#[tokio::test]
async fn an_honest_list_of_one_page_costs_one_request_and_casts_no_doubt() {
    for lookup in [
        "",
        "next.link = true",
        "next = { cursor = '/next', param = 'c' }",
        "floor = { param = 's', format = 'epoch', allowance = '5m' }",
    ] {
        let (scan, asked) = scan(lookup, vec![page(&[other(1)])]).await;
        assert_eq!(
            (pubtx_machine::doubt_about(&scan, SINCE, scan.began), asked.len()),
            (None, 1),
            "{lookup}"
        );
    }
}

#[tokio::test]
async fn every_read_asks_caches_to_revalidate() {
    let api = Api::post("marker.field = '/ref'\nlookup = { path = '/posts', items = '' }").await;
    api.look_up(Time::EPOCH).await;
    api.hello().read_back("1", &pubtx_contract::Unmetered).await;
    let asked: Vec<_> =
        api.wire.received("GET").await.iter().map(|read| read.headers["cache-control"].clone()).collect();
    assert_eq!(asked, ["no-cache, max-age=0"; 2]);
}

#[tokio::test]
async fn a_filter_by_time_is_set_again_on_the_providers_clock() {
    let behind = std::time::SystemTime::now() - std::time::Duration::from_secs(3600);
    let date = jiff::Timestamp::try_from(behind).unwrap().strftime("%a, %d %b %Y %T GMT").to_string();
    let lookup = "floor = { param = 'since', format = 'epoch', allowance = '5m' }";
    let (scan, asked) = scan(lookup, vec![page(&[]).insert_header("date", date)]).await;
    let floor: i64 = asked.last().unwrap().strip_prefix("since=").unwrap().parse().unwrap();
    assert!(asked.len() == 2 && floor <= SINCE.as_millis() / 1000 - 3600, "{asked:?}");
    assert_eq!(pubtx_machine::doubt_about(&scan, SINCE, scan.began), None);
}

#[tokio::test]
async fn our_text_without_its_marker_is_a_look_alike() {
    let text = "The release notes of version two, which are long enough to be cut.";
    let api = Api::post(
        "marker = { field = '/text', suffix = ' #{key}' }\nlookup = { path = '/posts', items = '' }",
    )
    .await;
    let item = |id: u32, author: &str, text: &str| json!({ "id": id, "author": author, "text": text });
    let items = [
        item(1, "alice", text),
        item(2, "alice", &text[..40]),
        item(3, "alice", &format!("{text} #{}", &KEY[..9])),
        item(4, "bob", text),
        item(5, "alice", "The release notes of version three."),
        item(6, "alice", &format!("{text} #{}", "a".repeat(25))),
    ];
    api.wire.on("GET /posts", [json(200, json!(items))]).await;
    let prepared = api.prepare(&[], &json!({ "text": text }).to_string()).unwrap();
    let scan = prepared.look_up(Default::default(), &pubtx_contract::Unmetered).await;
    assert_eq!((scan.look_alikes.join(" "), scan.unmarked.join(" ")), ("1 2 3".into(), "1 2 3 5".into()));
}

#[tokio::test]
async fn an_id_with_a_part_of_the_payload_is_not_taken_from_another_intents_scan() {
    let api = Api::post(
        "create.id = ['{payload./board}', '/id']\nmarker.field = '/ref'\nlookup = { path = '/posts', items = '/items' }",
    )
    .await;
    api.wire.on("GET /posts", [page(&[ours(1)])]).await;
    for board in ["news", "sport"] {
        let prepared = api.prepare(&[], &json!({ "text": "hello", "board": board }).to_string()).unwrap();
        assert_eq!(prepared.look_up(Search::default(), &Unmetered).await.ours, [format!("{board}:1")]);
    }
}

#[tokio::test]
async fn a_list_with_no_next_is_whole_only_by_a_promise_or_by_asking_for_ours() {
    for (lookup, may_be_partial) in [
        ("path = '/posts'", true),
        ("path = '/posts', total = '/total'", true),
        ("path = '/posts', single_page = true", false),
        ("path = '/posts?ref={key}'", false),
        ("path = '/posts', next.link = true", false),
    ] {
        let api =
            Api::post(&format!("marker.field = '/ref'\nlookup = {{ items = '/items', {lookup} }}")).await;
        assert_eq!(api.hello().contract().lookup.unwrap().may_be_partial, may_be_partial, "{lookup}");
    }
}

#[tokio::test]
async fn a_single_page_is_doubted_if_it_is_full_or_names_another() {
    let items = |count: u32| Vec::from_iter((0..count).map(other));
    for (answer, doubt) in [
        (page(&items(3)), None),
        (page(&items(3)).insert_header("x-nextjs-cache", "HIT").insert_header("x-next-page", ""), None),
        (page(&items(20)).insert_header("x-total-count", "20"), None),
        (page(&items(3)).insert_header("x-total-pages", "1"), None),
        (page(&items(3)).insert_header("x-total-pages", "2"), Some("x-total-pages")),
        (page(&items(3)).insert_header("content-range", "items 0-2/4"), Some("3 of 4")),
        (json(200, json!({ "items": [], "offset": 0, "isLast": true })), None),
        (json(200, json!({ "items": [], "offset": "itrX" })), Some("/offset")),
        (json(200, json!({ "items": [], "isLast": false })), Some("/isLast")),
        (json(200, json!({ "items": [], "meta": { "total_pages": 2 } })), Some("total_pages")),
        (json(200, json!({ "items": [], "links": [{ "rel": "next" }] })), Some("/links")),
        (page(&items(20)), Some("a full page of 20")),
        (page(&items(3)).insert_header("x-next-cursor", "k"), Some("x-next-cursor")),
        (page(&items(3)).insert_header("x-ms-continuation", "k"), Some("x-ms-continuation")),
    ] {
        let found = doubt_of("single_page = true", vec![answer]).await;
        assert_eq!(found.is_some(), doubt.is_some(), "{found:?}");
        assert_has(&found.unwrap_or_default(), doubt.unwrap_or_default());
    }
    let elsewhere = json(200, json!({ "items": [], "more": "http://127.0.0.2:1/posts" }));
    assert_has(&doubt_of("next.url = '/more'", vec![elsewhere]).await.unwrap(), "another origin");
}

#[tokio::test]
async fn a_listed_name_with_nothing_else_to_compare_may_be_anyones() {
    for (account, is_anyones) in [("credential", true), ("/author", false)] {
        let api = Api::post(&format!(
            "marker = {{ read = '/text', name = '{{payload./text}}' }}\nread_back.account = '{account}'
             lookup = {{ path = '/posts', items = '/items', single_page = true }}"
        ))
        .await;
        api.wire.on("GET /posts", [page(&[json!({ "id": 1, "author": "alice", "text": "hello" })])]).await;
        let scan = api.look_up(SINCE).await;
        assert_eq!((scan.is_namesake_anyones, scan.ours.is_empty()), (is_anyones, is_anyones));
    }
}
