//! The console over plain HTTP. tests/archive drives it in Chromium.

use pubtx_mock::Fault;
use pubtx_proto::State;
use reqwest::{RequestBuilder, StatusCode};

use crate::support::{Server, Site, assert_has, http_client, post_on};

const HOSTILE: &str = r#""><script>alert(1)</script>"#;

fn form(server: &Server, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    http_client()
        .post(format!("{}{path}", server.http))
        .header("content-type", "application/x-www-form-urlencoded")
        .body(body)
}

async fn sign_in(server: &Server, token: &str) -> Option<String> {
    let response = form(server, "/sign-in", &[("token", token)]).send().await.unwrap();
    Some(response.headers().get("set-cookie")?.to_str().unwrap().split(';').next()?.to_owned())
}

async fn page(server: &Server, path: &str, cookie: &str) -> (StatusCode, String) {
    let response =
        http_client().get(format!("{}{path}", server.http)).header("cookie", cookie).send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}

#[tokio::test]
async fn only_an_operator_signs_in() {
    let site = Site::new().await;
    let server = site.start().await;
    assert_eq!(
        (sign_in(&server, "long-token-of-the-newsroom").await, sign_in(&server, "").await),
        (None, None)
    );
    let cookie = sign_in(&server, "long-token-of-the-oncall").await.unwrap();
    assert!(!cookie.contains("token-of"));
    for path in ["/", "/transactions", "/transactions/tx_0000000000000001"] {
        for wrong in ["", &cookie.replace('=', "=9")] {
            assert_eq!(page(&server, path, wrong).await.0, StatusCode::SEE_OTHER);
        }
    }
    assert_eq!(page(&server, "/", &cookie).await.0, StatusCode::OK);
}

#[tokio::test]
async fn text_stays_text_and_only_its_own_forms_resolve() {
    let mut site = Site::new().await;
    site.set("server.trace_url = 'https://traces.example/{trace_id}'");
    site.script("a", [Fault::rewrite("text", "<img src=x onerror=alert(2)>")]);
    let server = site.start().await;
    let transaction = server.publish(post_on("blind", "a", HOSTILE)).await;
    let (id, cookie) =
        (&transaction.publish_transaction_id, sign_in(&server, "long-token-of-the-oncall").await.unwrap());
    let path = format!("/transactions/{id}");
    for path in ["/", "/transactions", &format!("/transactions?caller={HOSTILE}"), &path] {
        let (_, html) = page(&server, path, &cookie).await;
        assert_has(&html, "&lt;script&gt;");
        assert!(!html.contains("<script>") && !html.contains("<img"), "{html}");
    }
    let (_, html) = page(&server, &path, &cookie).await;
    assert_has(&html, &format!(r#"href="https://traces.example/{}""#, transaction.trace_id));

    let form_token = html.split(r#"name="form_token" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let version = server.get(id).await.version.to_string();
    let close = |form_token| {
        form(
            &server,
            &path,
            &[("form_token", form_token), ("version", &version), ("action", "CLOSE"), ("note", "why")],
        )
        .header("cookie", &cookie)
    };
    for forged in [
        close(""),
        close(form_token).header("origin", "https://elsewhere.example"),
        close(form_token).header("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(forged.send().await.unwrap().status(), StatusCode::FORBIDDEN);
    }
    assert_eq!(server.get(id).await.state(), State::Unverified);
    assert_eq!(close(form_token).send().await.unwrap().status(), StatusCode::SEE_OTHER);
    assert_eq!(server.get(id).await.state(), State::Closed);
}

#[tokio::test]
async fn with_no_callers_it_answers_to_a_loopback_name_only() {
    let mut site = Site::new().await;
    site.config.remove("callers");
    site.set("");
    let server = site.start().await;
    assert_eq!(page(&server, "/", "").await.0, StatusCode::OK);
    let renamed = http_client().get(&server.http).header("host", "elsewhere.example").send().await.unwrap();
    assert_eq!(renamed.status(), StatusCode::FORBIDDEN);
}

#[tokio::test]
async fn a_session_that_has_signed_out_is_over_in_every_process() {
    let site = Site::new().await;
    let server = site.start().await;
    let ended = sign_in(&server, "long-token-of-the-oncall").await.unwrap();
    form(&server, "/sign-out", &[]).header("cookie", &ended).send().await.unwrap();
    assert_eq!(page(&server, "/", &ended).await.0, StatusCode::SEE_OTHER);
    server.stop().await;
    let server = site.start().await;
    let fresh = sign_in(&server, "long-token-of-the-oncall").await.unwrap();
    assert_eq!(
        (page(&server, "/", &ended).await.0, page(&server, "/", &fresh).await.0),
        (StatusCode::SEE_OTHER, StatusCode::OK)
    );
}
