//! Each way of signing, judged by the request that arrives.

use data_encoding::{BASE64, HEXLOWER};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use pubtx_config::Secret;
use pubtx_contract::{Class, Time};
use pubtx_http::{Connection, HttpAdapter, Provider};
use ring::hmac;
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::{Api, KEY, body, json, profile, send};
use crate::support::tls::{Front, certificate};
use crate::support::{Site, assert_has, post, project_text};

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers[name].to_str().unwrap()
}

/// Signing is no part of the contract, which stays the same.
async fn sent(api: &Api) -> Request {
    api.wire.on("POST /posts", [json(201, json!({ "id": 7 }))]).await;
    assert_eq!(api.hello().contract(), api.hello().contract());
    api.sent(&[], r#"{"text": "hello"}"#).await
}

fn claims(token: &str, key: &DecodingKey, algorithm: Algorithm) -> Value {
    let mut validation = Validation::new(algorithm);
    validation.validate_aud = false;
    jsonwebtoken::decode(token, key, &validation).unwrap().claims
}

#[tokio::test]
async fn a_jwt_is_signed_for_each_request_and_masked_in_an_echo() {
    let auth = "auth = { header = 'Authorization', value = 'Ghost {jwt}', jwt = { algorithm = 'HS256', key = '{secret.key}', key_encoding = 'hex', key_id = '{secret.id}', claims = { aud = '/admin/' }, life = '5m' } }";
    let api = Api::with_secret(auth, r#"{"id": "key-1", "key": "00ff00ff"}"#).await;
    api.wire
        .on(
            "POST /posts",
            [|request: &Request| json(500, json!({ "got": header(request, "authorization") }))],
        )
        .await;
    assert_eq!(send(&*api.hello()).await.detail, r#"{"got":"Ghost [secret]"}"#);
    let request = sent(&api).await;
    let token = header(&request, "authorization").strip_prefix("Ghost ").unwrap();
    let claims = claims(token, &DecodingKey::from_secret(&[0, 255, 0, 255]), Algorithm::HS256);
    assert_eq!(
        (&claims["aud"], claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap()),
        (&json!("/admin/"), 300)
    );
    assert_eq!(jsonwebtoken::decode_header(token).unwrap().kid.unwrap(), "key-1");
}

#[tokio::test]
async fn a_service_accounts_key_file_is_traded_for_a_token() {
    let auth = r#"[auth]
        header = "Authorization"
        value = "Bearer {token}"
        jwt = { algorithm = "RS256", key = "{secret.private_key}", claims = { iss = "{secret.client_email}" }, life = "1h" }
        login = { path = "/token", encoding = "form", body = { assertion = "{jwt}" }, token = "/access_token", expires_in = "/expires_in" }"#;
    let file = json!({ "private_key": project_text("tests/fixtures/test-only-rsa.pem"), "client_email": "bot@example.test" });
    let api = Api::with_secret(auth, &serde_json::to_string_pretty(&file).unwrap()).await;
    api.wire.on("POST /token", [json(200, json!({ "access_token": "granted", "expires_in": 3600 }))]).await;
    for _ in 0..2 {
        assert_eq!(header(&sent(&api).await, "authorization"), "Bearer granted");
    }
    let received = api.wire.received("POST").await;
    let public =
        DecodingKey::from_rsa_pem(project_text("tests/fixtures/test-only-rsa.pub").as_bytes()).unwrap();
    let claims = claims(body(&received[0]).strip_prefix("assertion=").unwrap(), &public, Algorithm::RS256);
    assert_eq!(
        (received.len(), &claims["iss"], received[0].headers.get("authorization")),
        (3, &json!("bot@example.test"), None)
    );
}

#[tokio::test]
async fn an_apps_jwt_goes_to_the_login_alone() {
    let auth = r#"[auth]
        header = "Authorization"
        value = "token {token}"
        jwt = { algorithm = "ES256", key = "{secret.key}", claims = { iss = "{secret.app|number}" }, life = "9m" }
        login = { path = "/installations/{secret.installation}/tokens", headers = { Authorization = "Bearer {jwt}" }, token = "/token" }"#;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let api = Api::with_secret(
        auth,
        &json!({ "key": key.serialize_pem(), "app": "12", "installation": 34 }).to_string(),
    )
    .await;
    api.wire.on("POST /installations/34/tokens", [json(201, json!({ "token": "granted" }))]).await;
    assert_eq!(header(&sent(&api).await, "authorization"), "token granted");
    let (login, public) = (
        &api.wire.received("POST").await[0],
        DecodingKey::from_ec_pem(key.public_key_pem().as_bytes()).unwrap(),
    );
    let payload = header(login, "authorization").strip_prefix("Bearer ").unwrap();
    assert_eq!(claims(payload, &public, Algorithm::ES256)["iss"], 12);
}

#[tokio::test]
async fn a_session_that_has_ended_is_replaced_and_a_wrong_password_sends_nothing() {
    let auth = "auth = { header = 'Cookie', value = 'sid={token}', login = { path = '/login', body = { user = '{account}', password = '{secret}' }, cookie = 'sid' } }
        [post]\ncreate.rules = [{ body = { '/error' = 'Expired' }, means = 'unauthorized' }]";
    let api = Api::with_secret(auth, "pass \"word\"").await;
    let session = |id| ResponseTemplate::new(204).insert_header("set-cookie", format!("sid={id}; HttpOnly"));
    api.wire.on("POST /login", [session("first"), session("second"), json(401, json!({}))]).await;
    let expired = || json(400, json!({ "error": "Expired" }));
    api.wire.on("POST /posts", [json(201, json!({ "id": 7 })), expired(), expired()]).await;
    for class in [Class::Accepted, Class::Throttled, Class::Unauthorized, Class::Unauthorized] {
        assert_eq!(send(&*api.hello()).await.class, class);
    }
    let (creates, logins): (Vec<_>, Vec<_>) =
        api.wire.received("POST").await.into_iter().partition(|request| request.url.path() == "/posts");
    assert_eq!(
        Vec::from_iter(creates.iter().map(|create| header(create, "cookie"))),
        ["sid=first", "sid=first", "sid=second"]
    );
    assert_eq!(body(&logins[0]), r#"{"password":"pass \"word\"","user":"alice"}"#);
}

#[tokio::test]
async fn an_hmac_covers_the_very_bytes_that_are_sent() {
    let auth = "auth = { header = 'X-Signature', value = 'sha256={signature}', hmac = { key = '{secret}', message = '{method} {path} {body}', encoding = 'hex' } }";
    let request = sent(&Api::with_secret(auth, "shared").await).await;
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), br#"POST /posts {"text":"hello"}"#);
    assert_eq!(header(&request, "x-signature"), format!("sha256={}", HEXLOWER.encode(tag.as_ref())));
}

#[tokio::test]
async fn sigv4_signs_a_session_token_and_never_shows_a_key() {
    let secret =
        r#"{"access_key_id": "AKID", "secret_access_key": "very-secret", "session_token": "temporary"}"#;
    let api = Api::with_secret("auth.sigv4 = { service = 'ses', region = 'eu-west-1' }", secret).await;
    let request = sent(&api).await;
    assert_has(
        header(&request, "authorization"),
        "/eu-west-1/ses/aws4_request, SignedHeaders=content-type;host;x-amz-date;x-amz-security-token,",
    );
    assert_eq!(header(&request, "x-amz-security-token"), "temporary");
    assert!(api.hello().preview().headers.contains(&("authorization".into(), "[secret]".into())));
}

#[tokio::test]
async fn a_secret_in_the_path_or_query_is_masked_and_goes_once_to_a_linked_page() {
    let auth = "auth = { prefix = '/bot{secret.token|encoded}', query.key = '{secret.key}' }
        [post]\nmarker.field = '/ref'\nlookup = { path = '/posts', items = '', next.link = true }";
    let api = Api::with_secret(auth, r#"{"token": "12:hidden", "key": "also hidden"}"#).await;
    let link = r#"</bot12:hidden/posts?key=also+hidden&page=2>; rel="next""#;
    api.wire
        .on(
            "GET /bot12:hidden/posts",
            [json(200, json!([])).insert_header("link", link), json(500, json!({}))],
        )
        .await;
    let miss = api.look_up(Time::EPOCH).await.incomplete.unwrap();
    let queries = Vec::from_iter(
        api.wire.received("GET").await.into_iter().map(|request| request.url.query().unwrap().to_owned()),
    );
    assert_eq!(queries, ["key=also+hidden", "page=2&key=also+hidden"]);
    assert!(!format!("{miss:?}").contains("hidden"), "{miss:?}");
    assert!(api.hello().preview().url.ends_with("/bot[secret]/posts?key=[secret]"));
}

#[tokio::test]
async fn a_secret_that_cannot_sign_is_refused_at_once_and_never_quoted() {
    for (auth, problem) in [
        ("sigv4 = { service = 's3', region = 'r' }", "lacks the secret \"access_key_id\""),
        ("client_certificate = '{secret}'", "not a certificate"),
        (
            "header = 'A', value = '{jwt}', jwt = { algorithm = 'RS256', key = '{secret}', claims = {}, life = '1m' }",
            "not a private key",
        ),
        (
            "header = 'A', value = '{signature}', hmac = { key = '{secret}', key_encoding = 'hex', message = '{body}', encoding = 'hex' }",
            "not hex",
        ),
    ] {
        let provider = Provider::new(
            profile(&format!("auth = {{ {auth} }}")).unwrap(),
            "http://127.0.0.1:1",
            &Connection::default(),
        );
        let error =
            HttpAdapter::new(provider.unwrap(), "alice", Some(Secret::fixed("hunter2"))).err().unwrap();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn each_account_shows_its_own_certificate_from_files_as_windows_saves_them() {
    let (mut site, own, [alice, stranger]) =
        (Site::new().await, certificate(), [certificate(), certificate()]);
    let url = Front::of(&own, b"http/1.1").trusting(&alice).before(&site.provider.url()).await;
    let auth = "value = \"Bearer {secret.token}\"\nclient_certificate = \"{secret.cert}\\n{secret.key}\"";
    site.write("mutual.toml", pubtx_mock::KEYED_PROFILE.replace("value = \"Bearer {secret}\"", auth));
    site.write("ca.pem", own.cert.pem());
    site.set(&format!("providers.mutual = {{ profile = 'mutual.toml', base_url = '{url}', ca_file = 'ca.pem', provenance.valid_for = '100years', budget = {{ max_sends = 1, deadline = '20s' }} }}"));
    for (name, identity) in [("alice", &alice), ("stranger", &stranger)] {
        site.write(&format!("{name}.crt"), format!("\u{feff}{}", identity.cert.pem().replace('\n', "\r\n")));
        site.write(&format!("{name}.key"), identity.signing_key.serialize_pem());
        site.set(&format!("providers.mutual.accounts.{name} = {{ id = 'alice', secrets = {{ token.file = 'alice.secret', cert.file = '{name}.crt', key.file = '{name}.key' }} }}"));
    }
    let server = site.start().await;
    server.publish(post("mutual", "known")).await;
    server
        .publish(pubtx_proto::PublishRequest {
            target_account: "stranger".into(),
            ..post("mutual", "unknown")
        })
        .await;
    assert_eq!((site.tally("known"), site.tally("unknown")), ((1, 1), (0, 0)));
}

/// The receiver's side of Standard Webhooks.
pub fn standard_signature(secret: &str, id: &str, timestamp: &str, body: &str) -> String {
    let key =
        hmac::Key::new(hmac::HMAC_SHA256, &BASE64.decode(&secret.as_bytes()["whsec_".len()..]).unwrap());
    format!("v1,{}", BASE64.encode(hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes()).as_ref()))
}

#[tokio::test]
async fn a_webhook_is_signed_as_the_published_vector_is() {
    let secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    let vector =
        standard_signature(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", r#"{"test": 2432232314}"#);
    assert_eq!(vector, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    let text = pubtx_http::built_in("webhook").unwrap().replace("operations.event", "operations.post");
    for path in ["/hooks/a", "/hooks/a/"] {
        let wire = super::Wire::start().await;
        let built_in = pubtx_http::Profile::parse(&pubtx_config::TomlFile::new("webhook", &text)).unwrap();
        let api = Api { adapter: super::adapter(built_in, &format!("{}{path}", wire.0.uri()), secret), wire };
        let request = sent(&api).await;
        assert_eq!((request.url.path(), header(&request, "webhook-id")), (path, KEY));
        let expected = standard_signature(secret, KEY, header(&request, "webhook-timestamp"), body(&request));
        assert_eq!(header(&request, "webhook-signature"), expected);
    }
}
