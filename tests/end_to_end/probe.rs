use pubtx_mock::{Conditions, Fault, KEYED_PROFILE, LISTED_PROFILE};

use crate::support::{Output, Site, assert_has};

async fn probe(site: &Site, provider: &str, more: &[&str]) -> Output {
    let target = format!("{provider}/alice");
    site.pubtx(&[&["probe", &target, "post", "--param", "board=sandbox", "--watch", "300ms"], more].concat())
        .await
}

/// The questions whose promise was broken.
fn broken(output: &Output) -> Vec<String> {
    let findings = output.json()["findings"].as_array().unwrap().clone();
    let broken = findings.iter().filter(|finding| finding["verdict"] == "broken");
    broken.map(|finding| finding["question"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn it_creates_nothing_without_consent() {
    let site = Site::new().await;
    assert_has(&probe(&site, "keyed", &[]).await.ends(1), "creates up to");
    assert_eq!(site.tally("sandbox"), (0, 0));
}

#[tokio::test]
async fn true_profiles_pass_and_what_is_left_behind_is_listed() {
    for provider in ["keyed", "listed"] {
        let site = Site::new().await;
        let output = probe(&site, provider, &["--yes", "--json", "--fill", "55"]).await;
        assert_eq!((output.code, broken(&output)), (0, vec![]), "{output:?}");
        let left = output.json()["left_behind"].as_array().unwrap().clone();
        assert!(
            site.provider.posts().iter().all(|post| left.contains(&post.id.to_string().into())),
            "{left:?}"
        );
    }
}

#[tokio::test]
async fn a_misspelled_cursor_is_never_called_kept() {
    let mut site = Site::new().await;
    site.add_mock("misspelled", &LISTED_PROFILE.replace("\"/next\"", "\"/nxt\""));
    for (fill, verdict) in [("2", "untested"), ("55", "broken")] {
        let findings = probe(&site, "misspelled", &["--yes", "--json", "--fill", fill]).await.json();
        assert_eq!(findings["findings"][4]["verdict"], verdict, "{findings}");
    }
}

#[tokio::test]
async fn repeats_that_name_no_resource_are_never_called_kept() {
    let mut site = Site::new().await;
    let unread = KEYED_PROFILE.split("[operations.post.read_back]").next().unwrap();
    site.add_mock("nameless", &unread.replace("/keyed/", "/listed/").replace("\"/id\"", "\"/di\""));
    let output = probe(&site, "nameless", &["--yes", "--json"]).await;
    assert_eq!(broken(&output), ["Does the answer name the resource?"]);
    let report = output.json();
    assert!(report["findings"].as_array().unwrap().iter().all(|one| one["verdict"] != "kept"), "{report}");
}

/// A store that takes a name again, and either overwrites what has it or keeps both.
async fn careless_store(overwrites: bool) -> wiremock::MockServer {
    let (wire, notes) = (wiremock::MockServer::start().await, parking_lot::Mutex::new(Vec::new()));
    let respond = move |request: &wiremock::Request| {
        let (mut notes, name) = (notes.lock(), request.url.path().to_owned());
        if let Ok(mut note) = request.body_json::<serde_json::Value>() {
            (note["id"], note["author"]) = (name.rsplit('/').next().into(), "alice".into());
            let place = if overwrites { 0 } else { notes.len() };
            notes.insert(place, (name.clone(), note));
        }
        let found = notes.iter().find(|(other, _)| *other == name);
        found.map_or(wiremock::ResponseTemplate::new(404), |(_, note)| {
            wiremock::ResponseTemplate::new(200).set_body_json(note)
        })
    };
    wiremock::Mock::given(wiremock::matchers::any()).respond_with(respond).mount(&wire).await;
    wire
}

#[tokio::test]
async fn an_id_of_our_own_choice_is_no_evidence_that_a_repeat_is_refused() {
    for (name, overwrites, verdicts, last_words) in [
        ("{params.name}", true, ["noted", "noted", "broken"], "it overwrote the original"),
        ("{params.name}", false, ["noted"; 3], "the original is unchanged"),
        ("{key}", true, ["noted"; 3], "it overwrote the original"),
        ("{key}", false, ["noted"; 3], "the original is unchanged"),
    ] {
        let (mut site, wire) = (Site::new().await, careless_store(overwrites).await);
        let head = KEYED_PROFILE.split("[operations.post.create]").next().unwrap();
        let operation = format!(
            "create = {{ method = 'PUT', path = '/{{params.board}}/{name}', id = '{name}', timeout = '60s', rules = [{{ status = [412], means = 'exists' }}] }}
            unique = {{}}
            read_back = {{ path = '/{{params.board}}/{{id}}', account = '/author', compare = [{{ sent = '/text', read = '/text' }}] }}"
        );
        site.add_mock("store", &[head, &operation].concat());
        site.set(&format!("providers.store.base_url = '{}'", wire.uri()));
        let param = if name == "{key}" { &[][..] } else { &["--param", "name=$NAME"] };
        let report = probe(&site, "store", &[&["--yes", "--json"], param].concat()).await.json();
        let findings = report["findings"].as_array().unwrap();
        let repeats = &findings[findings.len() - 4..][..3];
        assert_eq!(Vec::from_iter(repeats.iter().map(|one| &one["verdict"])), verdicts, "{report}");
        assert_has(repeats[2]["observed"].as_str().unwrap(), last_words);
    }
}

#[tokio::test]
async fn each_broken_promise_is_named() {
    let mut site = Site::new().await;
    site.add_mock("boastful", &KEYED_PROFILE.replace("/keyed/", "/listed/"));
    let output = probe(&site, "boastful", &["--yes", "--json"]).await;
    assert_eq!(
        (output.code, broken(&output)),
        (4, vec!["What does a repeat return?".into(), "And concurrent repeats?".into()])
    );

    site.script("sandbox", [Fault::rewrite("client_ref", "dropped")]);
    assert_has(&broken(&probe(&site, "listed", &["--yes", "--json"]).await).concat(), "marker survive");
    site.script("sandbox", [Fault::None, Fault::rewrite("text", "mangled")]);
    assert_eq!(broken(&probe(&site, "keyed", &["--yes", "--json"]).await), ["Does awkward text read back?"]);
    site.provider.set_conditions(Conditions { lag_ms: 3_600_000, ..Default::default() });
    // What is never listed cannot be told from a lost marker.
    assert_has(&broken(&probe(&site, "listed", &["--yes", "--json"]).await).concat(), "marker survive");
}

#[tokio::test]
async fn a_list_that_hides_its_newest_items_is_broken_and_a_param_gets_its_name() {
    let (mut site, wire) = (Site::new().await, wiremock::MockServer::start().await);
    let posts = parking_lot::Mutex::new(Vec::new());
    let oldest_fifty = move |request: &wiremock::Request| {
        let mut posts = posts.lock();
        let body = match (
            request.body_json::<serde_json::Value>(),
            request.url.path().rsplit('/').next().unwrap().parse::<usize>(),
        ) {
            (Ok(mut post), _) => {
                (post["id"], post["author"], post["state"]) =
                    (posts.len().into(), "alice".into(), "published".into());
                posts.push(post.clone());
                post
            }
            (_, Ok(id)) => posts[id].clone(),
            _ => serde_json::json!({ "items": posts[..posts.len().min(50)] }),
        };
        wiremock::ResponseTemplate::new(200).set_body_json(body)
    };
    wiremock::Mock::given(wiremock::matchers::any()).respond_with(oldest_fifty).mount(&wire).await;
    site.set(&format!("providers.listed.base_url = '{}'", wire.uri()));
    let arguments = [
        "probe",
        "listed/alice",
        "post",
        "--param",
        "board=$NAME",
        "--watch",
        "100ms",
        "--fill",
        "60",
        "--yes",
    ];
    assert_has(&site.pubtx(&arguments).await.ends(4), "found 50 of the 62 that it made");
    assert!(
        wire.received_requests()
            .await
            .unwrap()
            .iter()
            .all(|request| request.url.path().starts_with("/listed/pubtx-probe-"))
    );
}

#[tokio::test]
async fn verbose_shows_requests_answers_rules_and_checks_and_no_secret() {
    let site = Site::new().await;
    site.script("sandbox", [Fault::status(429), Fault::rewrite("state", "secret-of-alice")]);
    let shown = probe(&site, "listed", &["--yes", "--verbose"]).await.stderr;
    for part in [
        "> create: POST http://",
        "> authorization: [secret]",
        "< 429",
        "rule 3 matches: throttled",
        "no rule matches: accepted",
        "check /text: passed",
        "check /state: FAILED",
        "lookup: found",
    ] {
        assert_has(&shown, part);
    }
    assert!(!shown.contains("secret-of-alice"));
}

#[tokio::test]
async fn verbose_shows_the_shape_of_a_login_and_none_of_its_values() {
    use serde_json::json;
    use wiremock::ResponseTemplate;
    let granted = ResponseTemplate::new(200).insert_header("set-cookie", "sid=hidden; HttpOnly");
    let refusal = json!({ "error": "Wrong user name.", "got": "hidden-7", "password": "secret-of-alice" });
    for (answer, parts) in [
        (
            granted.set_body_json(json!({ "data": { "jwt": "hidden" } })),
            [r#"{"data":{"jwt":"[secret]"}}"#, "sid=[secret]", "without one at /jwt"],
        ),
        (
            ResponseTemplate::new(401).set_body_json(refusal),
            ["Wrong user name.", r#"{"pass":"[secret]"}"#, "content-type: application/json"],
        ),
    ] {
        let (mut site, wire) = (Site::new().await, wiremock::MockServer::start().await);
        wiremock::Mock::given(wiremock::matchers::any()).respond_with(answer).mount(&wire).await;
        let login = "{token}\"\nlogin = { path = '/login', body = { pass = '{secret}' }, token = '/jwt' }";
        site.add_mock("session", &KEYED_PROFILE.replace("{secret}\"", login));
        site.set(&format!("providers.session.base_url = '{}'", wire.uri()));
        let shown = probe(&site, "session", &["--yes", "--verbose"]).await.stderr;
        parts.iter().for_each(|part| assert_has(&shown, part));
        assert!(!shown.contains("hidden") && !shown.contains("secret-of-alice"), "{shown}");
    }
}

#[tokio::test]
async fn paging_passes_only_once_it_has_been_tested() {
    let mut site = Site::new().await;
    let unpaged =
        Vec::from_iter(LISTED_PROFILE.lines().filter(|line| !line.starts_with("next ="))).join("\n");
    site.add_mock("unpaged", &unpaged);
    assert_has(&probe(&site, "listed", &["--yes", "--fill", "2"]).await.ends(7), "UNTESTED");
    assert_has(&probe(&site, "listed", &["--yes"]).await.ends(0), "in 2 pages");
    assert_eq!(
        broken(&probe(&site, "unpaged", &["--yes", "--json", "--fill", "5"]).await).last().unwrap(),
        "Does the lookup page to the end?"
    );
}
