//! Answers in XML, and in headers alone.

use pubtx_contract::{Class, Format, Time};
use wiremock::ResponseTemplate;

use super::{Api, KEY, body, failed_checks, send};

const PROFILE: &str = r#"answers = "xml"
[post]
marker = { field = "/ref", read = "/ref" }
create = { encoding = "xml", body = '<post ref="{payload./ref}">{payload./text}</post>', id = "/post/@id", rules = [{ body = { "/error/code" = "bad" }, means = "rejected" }] }
read_back = { root = "/post", id = "/@id" }
lookup = { path = "/posts", items = "/list/post", more = "/list/more", next = { cursor = "/list/next", param = "from" } }
"#;

fn xml(status: u16, text: impl ToString) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_raw(text.to_string(), "application/xml")
}

fn post(id: u8, key: &str, text: &str) -> String {
    format!(
        "<a:post xmlns:a='urn:a' id='{id}'>\n <author>alice</author><ref>{key}</ref><text>{text}</text></a:post>"
    )
}

#[tokio::test]
async fn a_callers_text_stays_text_in_a_document() {
    let api = Api::new(PROFILE).await;
    let sent = api.sent(&[], r#"{"text": "</post> & \"é\"\r\n"}"#).await;
    assert_eq!(
        body(&sent),
        format!("<post ref=\"{KEY}\">&lt;/post&gt; &amp; &quot;é&quot;&#13;&#10;</post>")
    );
    assert!(api.prepare(&[], r#"{"text": "\u0000"}"#).is_err());
}

#[tokio::test]
async fn rules_and_ids_reach_into_it_and_a_page_is_foreign() {
    for (answer, expected) in [
        (
            xml(201, format!("<?xml version='1.0'?>{}", post(7, KEY, ""))),
            (Class::Accepted, Some("7"), Format::Providers),
        ),
        (xml(400, "<error><code>bad</code></error>"), (Class::Rejected, None, Format::Providers)),
        (
            xml(200, "<html><body>Checking your browser</body></html>"),
            (Class::Accepted, None, Format::Foreign),
        ),
    ] {
        let api = Api::new(PROFILE).await;
        api.wire.on("POST /posts", [answer]).await;
        let answer = send(&*api.hello()).await;
        assert_eq!((answer.class, answer.resource_id.as_deref(), answer.format), expected);
    }
}

#[tokio::test]
async fn a_list_of_none_one_or_many_is_a_list_and_a_damaged_one_proves_nothing() {
    let (ours, other) = (post(7, KEY, "hello"), post(8, "", "other"));
    let list = |items: &str| format!("<list><more>false</more>{items}</list>");
    for (document, found, is_complete) in [
        (list(""), 0, true),
        (list(&ours), 1, true),
        (list(&[other.clone(), ours.clone()].concat()), 1, true),
        (list(&ours.replace("a:post", "entry")), 0, false),
        (list(&format!("<posts>{ours}</posts>")), 0, false),
        (list(&format!("<page><posts>{other}{ours}</posts></page>")), 0, false),
        (list("<links><link>a</link><link>b</link></links>"), 0, true),
        (list(&format!("<post>{}</post>", ours.replace("a:post", "entry"))), 0, false),
        (list("<Error><Code>Busy</Code></Error>"), 0, false),
        (list("").replace("<list>", "<list stat='fail'>"), 0, false),
        (list("<errors/><status>ok</status>"), 0, true),
        (list(&other).replace("</list>", ""), 0, false),
        (list("") + &list(&ours), 0, false),
        ("<error><more>false</more></error>".into(), 0, false),
        (format!("<!DOCTYPE list [<!ENTITY a 'b'>]>{}", list("")), 0, false),
        (list(&"<a>".repeat(100_000)), 0, false),
    ] {
        let api = Api::new(PROFILE).await;
        api.wire.on("GET /posts", [xml(200, &document)]).await;
        let scan = api.look_up(Time::EPOCH).await;
        assert_eq!((scan.ours.len(), scan.incomplete.is_none()), (found, is_complete), "{document:.200}");
    }
}

#[tokio::test]
async fn a_pointer_that_leaves_out_the_root_proves_nothing() {
    let api = Api::new(&PROFILE.replace("/list/post", "/post")).await;
    api.wire
        .on("GET /posts", [xml(200, format!("<list><more>false</more>{}</list>", post(7, KEY, "hello")))])
        .await;
    assert!(api.look_up(Time::EPOCH).await.incomplete.is_some());
}

#[tokio::test]
async fn text_is_compared_as_xml_spells_it() {
    let api = Api::new(PROFILE).await;
    api.wire.on("GET /posts/7", [xml(200, post(7, KEY, " a &amp;<![CDATA[ <b>]]>&#xe9;&#13;\n"))]).await;
    for (text, failed) in [(" a & <b>é\\r\\n", vec![]), ("a & <b>é", vec!["/text".to_owned()])] {
        assert_eq!(
            failed_checks(&*api.prepare(&[], &format!(r#"{{"text": "{text}"}}"#)).unwrap(), "7").await,
            Some(failed)
        );
    }
}

#[tokio::test]
async fn headers_alone_can_name_and_show_a_resource() {
    let api = Api::post("create = { answers = 'headers', id = '/x-id' }\nread_back = { method = 'HEAD', account = '/x-owner', compare = [{ sent = '/text', read = '/x-title' }] }").await;
    let shown = |title| {
        ResponseTemplate::new(200)
            .insert_header("X-Id", "7")
            .insert_header("X-Owner", "alice")
            .insert_header("X-Title", title)
    };
    api.wire.on("POST /posts", [shown("")]).await;
    api.wire.on("HEAD /posts/7", [shown("hello"), shown("other"), ResponseTemplate::new(404)]).await;
    assert_eq!(send(&*api.hello()).await.resource_id.unwrap(), "7");
    for expected in [Some(vec![]), Some(vec!["/x-title".to_owned()]), None] {
        assert_eq!(failed_checks(&*api.hello(), "7").await, expected);
    }
}
