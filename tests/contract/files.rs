//! Files at a provider: names that it rewrites, and downloads.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::Arc;

use pubtx_config::Secret;
use pubtx_contract::{
    Adapter, File, Intent, Json, Prepared, ReadBack, Search, Time, Unmetered, sha256_label,
};
use pubtx_http::{Connection, HttpAdapter, Network, Provider};
use serde_json::{Value, json};
use wiremock::{MockServer, ResponseTemplate};

use super::{Api, Wire, failed_checks, json, profile};
use crate::support::assert_has;

const BYTES: &[u8] = b"the file's bytes";
const ASSET: &str = "[post]
create = { encoding = 'raw', files = ['content'], path = '/posts?name={file.content.name}' }
marker = { read = '/name', name = '{file.content.name}' }
lookup = { path = '/posts', items = '', single_page = true }
read_back = { compare = [], files.content = { size = '/size', download = '/raw' } }
";

fn asset(adapter: &HttpAdapter, name: &str, bytes: &[u8]) -> Box<dyn Prepared> {
    let file = File {
        name: name.into(),
        digest: sha256_label(bytes),
        size: bytes.len() as u64,
        media_type: "text/plain".into(),
    };
    let intent =
        Intent { operation: "post".into(), files: [("content".into(), file)].into(), ..Intent::default() };
    adapter.prepare(&intent, intent.key(), Json::parse("{}").unwrap()).unwrap()
}

fn listed(name: &str, size: usize) -> Value {
    json!({ "id": 1, "author": "alice", "name": name, "size": size })
}

fn redirect(target: &str) -> ResponseTemplate {
    ResponseTemplate::new(302).insert_header("location", target).set_body_string(format!("<a href={target}>"))
}

async fn miss_of(prepared: &dyn Prepared) -> String {
    let ReadBack::Unavailable(miss) = prepared.read_back("1", &Unmetered).await else {
        panic!("it was read")
    };
    assert!(!miss.is_unauthorized);
    miss.detail + &miss.quote
}

#[tokio::test]
async fn a_name_in_another_unicode_form_is_ours_and_another_rewrite_is_a_look_alike() {
    let other = &BYTES.to_ascii_uppercase()[..];
    for (name, bytes, is_ours, is_alike) in [
        ("men\u{fc} & 1.pdf", &b"a"[..], true, false),
        ("Menu_1.pdf", b"a", false, true),
        ("men_ &amp; 1.pdf", b"a", false, true),
        ("upload.pdf", BYTES, false, true),
        ("of-the-same-size.pdf", other, false, false),
        ("other.pdf", b"a", false, false),
    ] {
        let api = Api::new(ASSET).await;
        api.wire.on("GET /posts", [json(200, json!([listed(name, bytes.len())]))]).await;
        api.wire.on("GET /posts/1", [json(200, listed(name, bytes.len()))]).await;
        api.wire.on("GET /raw", [ResponseTemplate::new(200).set_body_bytes(bytes)]).await;
        let search = Search { decisive_from: Some(Time::from_millis(1)), ..Search::default() };
        let scan = asset(&api.adapter, "menu\u{308} & 1.pdf", BYTES).look_up(search, &Unmetered).await;
        assert_eq!((scan.ours == ["1"], scan.look_alikes == ["1"]), (is_ours, is_alike), "{name}");
    }
}

#[tokio::test]
async fn a_download_follows_redirects_without_the_credential_and_shows_no_signature() {
    for status in [200, 403] {
        let (api, bucket) = (Api::new(ASSET).await, Wire::start().await);
        api.wire.on("GET /posts/1", [json(200, listed("a", BYTES.len()))]).await;
        api.wire.on("GET /raw", [redirect(&format!("{}/first?signature=c2lnbg", bucket.0.uri()))]).await;
        bucket.on("GET /first", [redirect("/c2lnbg?signature=c2lnbg")]).await;
        let body = if status == 200 { BYTES } else { b"c2lnbg has expired" };
        bucket.on("GET /c2lnbg", [ResponseTemplate::new(status).set_body_bytes(body)]).await;
        let prepared = asset(&api.adapter, "a", BYTES);
        if status == 200 {
            assert_eq!(failed_checks(&*prepared, "1").await, Some(Vec::new()));
        } else {
            assert!(!miss_of(&*prepared).await.contains("c2lnbg"));
        }
        let received = bucket.received("GET").await;
        assert!(
            received.len() == 2
                && received.iter().all(|request| !request.headers.contains_key("authorization"))
        );
    }
    let api = Api::new(ASSET).await;
    api.wire.on("GET /posts/1", [json(200, listed("a", BYTES.len()))]).await;
    api.wire.on("GET /raw", [redirect("/raw")]).await;
    assert_has(&miss_of(&*asset(&api.adapter, "a", BYTES)).await, "too often");
}

#[tokio::test]
async fn an_encoding_is_the_files_own_or_was_added_on_the_way() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(BYTES).unwrap();
    let packed = encoder.finish().unwrap();
    for (sent, passes) in [(&packed[..], true), (BYTES, true), (b"other bytes", false)] {
        let api = Api::new(ASSET).await;
        api.wire.on("GET /posts/1", [json(200, listed("a", sent.len()))]).await;
        let answer =
            ResponseTemplate::new(200).insert_header("content-encoding", "gzip").set_body_bytes(&packed[..]);
        api.wire.on("GET /raw", [answer]).await;
        assert_eq!(failed_checks(&*asset(&api.adapter, "a", sent), "1").await.unwrap().is_empty(), passes);
    }
}

const PUBLIC: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 2));

struct OnePublicAddress;

#[async_trait::async_trait]
impl Network for OnePublicAddress {
    async fn resolve(&self, _: &str) -> std::io::Result<Vec<IpAddr>> {
        Ok(vec![Ipv4Addr::LOCALHOST.into()])
    }

    fn is_public(&self, address: IpAddr) -> bool {
        address == PUBLIC
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_tenants_server_cannot_redirect_a_download_to_a_private_address() {
    let private = Wire::start().await;
    for host in ["127.0.0.1", "inside.test"] {
        let public =
            Wire(MockServer::builder().listener(TcpListener::bind((PUBLIC, 0)).unwrap()).start().await);
        public.on("GET /posts/1", [json(200, listed("a", BYTES.len()))]).await;
        public.on("GET /raw", [redirect(&format!("http://{host}:{}/", private.0.address().port()))]).await;
        let connection = Connection {
            account_urls: vec![format!("http://*:{}", public.0.address().port())],
            network: Some(Arc::new(OnePublicAddress)),
            ..Connection::default()
        };
        let provider = Provider::new(profile(ASSET).unwrap(), &private.0.uri(), &connection).unwrap();
        let adapter =
            HttpAdapter::new(provider.at(&public.0.uri()).unwrap(), "alice", Some(Secret::fixed("hers")))
                .unwrap();
        assert_has(&miss_of(&*asset(&adapter, "a", BYTES)).await, "not public");
    }
    assert!(private.received("GET").await.is_empty());
}
