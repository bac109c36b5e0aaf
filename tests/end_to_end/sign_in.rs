//! OpenID Connect against an issuer that says what a real one would not. tests/archive signs in at a real Gitea.

use std::collections::BTreeMap;

use data_encoding::BASE64URL_NOPAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::StatusCode;
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use url::Url;
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::{Server, Site, assert_has, http_client};

async fn answer(issuer: &MockServer, at: &str, body: Value) {
    Mock::given(path(at)).respond_with(ResponseTemplate::new(200).set_body_json(body)).mount(issuer).await;
}

const UNVERIFIED: &str = "does not say that it has verified";

/// Signs in with a sound ID token to which `more` is added. The error is the page that refuses.
async fn sign_in(server: &Server, issuer: &MockServer, more: Value, userinfo: Value) -> Result<(), String> {
    let private = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
    let public =
        BASE64URL_NOPAD.encode(Ed25519KeyPair::from_pkcs8(private.as_ref()).unwrap().public_key().as_ref());
    let base = issuer.uri();
    let description = json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "jwks_uri": format!("{base}/keys"),
        "userinfo_endpoint": format!("{base}/userinfo"),
    });
    issuer.reset().await;
    answer(issuer, "/.well-known/openid-configuration", description).await;
    answer(issuer, "/keys", json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": public }] })).await;
    answer(issuer, "/userinfo", userinfo).await;

    let started = http_client().get(format!("{}/sign-in/start", server.http)).send().await.unwrap();
    let header = |name| started.headers()[name].to_str().unwrap();
    let asked: BTreeMap<_, _> = Url::parse(header("location")).unwrap().query_pairs().into_owned().collect();
    let mut claims = json!({
        "iss": base, "aud": "pubtx", "sub": "1", "exp": 1_i64 << 40, "nonce": asked["nonce"], "email": "alice@example.test",
    });
    claims.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let key = EncodingKey::from_ed_der(private.as_ref());
    let id_token = jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &key).unwrap();
    answer(issuer, "/token", json!({ "id_token": id_token, "access_token": "a" })).await;

    let back = http_client().get(format!("{}/sign-in/callback?code=c&state={}", server.http, asked["state"]));
    let back = back.header("cookie", header("set-cookie").split(';').next().unwrap()).send().await.unwrap();
    let has_session = back
        .headers()
        .get_all("set-cookie")
        .iter()
        .any(|line| line.as_bytes().starts_with(b"pubtx_session="));
    assert_eq!(back.status(), if has_session { StatusCode::SEE_OTHER } else { StatusCode::UNAUTHORIZED });
    if has_session { Ok(()) } else { Err(back.text().await.unwrap()) }
}

#[tokio::test]
async fn only_a_sound_token_for_a_verified_address_signs_in() {
    let (mut site, issuer) = (Site::new().await, MockServer::start().await);
    site.write("client.secret", "only-for-this-test");
    site.set(&format!(
        "[sign_in]
        issuer = '{}'
        client_id = 'pubtx'
        client_secret.file = 'client.secret'
        console_url = 'http://127.0.0.1'
        roles = [{{ people = ['alice@example.test'] }}]",
        issuer.uri()
    ));
    let server = site.start().await;
    let verified = json!({ "sub": "1", "email": "alice@example.test", "email_verified": true });
    assert_eq!(sign_in(&server, &issuer, json!({}), verified.clone()).await, Ok(()));
    for (more, userinfo, cause) in [
        (json!({}), json!({ "sub": "1" }), UNVERIFIED),
        (
            json!({}),
            json!({ "sub": "1", "email": "alice@example.test", "email_verified": false }),
            UNVERIFIED,
        ),
        (json!({}), json!({ "sub": "1", "email": "bob@example.test", "email_verified": true }), UNVERIFIED),
        (json!({}), json!({ "sub": "2", "email": "alice@example.test", "email_verified": true }), UNVERIFIED),
        (json!({ "email_verified": "false" }), verified.clone(), UNVERIFIED),
        (json!({ "aud": ["pubtx", "another"] }), verified.clone(), "is not valid"),
        (json!({ "azp": "another" }), verified.clone(), "is not valid"),
        (json!({ "nonce": "earlier" }), verified.clone(), "of another sign-in"),
        (json!({ "aud": "another" }), verified.clone(), "is not valid"),
        (json!({ "exp": 1 }), verified.clone(), "is not valid"),
        (
            json!({ "email": "bob@example.test", "email_verified": true }),
            verified.clone(),
            "has no role here",
        ),
    ] {
        assert_has(&sign_in(&server, &issuer, more, userinfo).await.unwrap_err(), cause);
    }
}
