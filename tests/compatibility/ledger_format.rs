//! A released ledger opens whole. Each format has a fixture per database, written by that release and
//! never changed.

use std::collections::BTreeSet;

use pubtx_contract::{Span, sha256_label};
use pubtx_engine::Store;
use pubtx_ledger::Ledger;
use pubtx_mock::{Fault, KEYED_PROFILE, Script};
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, State};

use super::ledger_features;
use crate::end_to_end::changes::{amendment, withdrawal};
use crate::end_to_end::uploads::image;
use crate::support::{
    Server, Site, assert_has, post, post_as, project, project_text, reply_to, run, tenant, until,
};

const HANG: Fault = Fault::SlowResponse { ms: 3_600_000 };
/// The fixtures' contracts name this base URL, and a proxy setting leads it to the mock.
const BASE_URL: &str = "http://127.0.0.1:1";

/// With bounds that no date outlives. For format 1 it has nothing that the first release would refuse.
async fn site(format: u32) -> Site {
    let mut site = if format == 1 { Site::new().await } else { with_files_and_accounts().await };
    site.add_mock("forgetful", KEYED_PROFILE);
    site.add_mock("unsourced", &KEYED_PROFILE.replace("source =", "# source ="));
    site.add_mock("paused", KEYED_PROFILE);
    for provider in ["keyed", "listed", "blind", "forgetful", "unsourced", "paused"] {
        site.set(&format!(
            "providers.{provider} = {{ base_url = '{BASE_URL}', proxy = '{}', budget.deadline = '90years' }}",
            site.provider.url()
        ));
    }
    site.set(
        "providers.keyed.overrides.post.window = '90years'\nproviders.forgetful.overrides.post.window = '1s'",
    );
    site
}

async fn with_files_and_accounts() -> Site {
    let mut site = Site::with_media().await;
    site.write("sealing.key", data_encoding::BASE64.encode(&[1; 32]));
    site.set(
        "secrets.keys = [{ file = 'sealing.key' }]\ncallers.newsroom.manages = ['paused', 'refreshing', 'sparse']",
    );
    site.add_mock("refreshing", KEYED_PROFILE);
    // The mock has no such route, so a refresh fails.
    site.set("providers.refreshing.oauth_client = { id = 'app', token_url = '/token' }");
    site.add_mock("guarded", KEYED_PROFILE);
    site.set("providers.guarded.approval = true");
    ledger_features::add_providers(&mut site);
    site
}

/// The format that this release writes.
const FORMAT: u32 = 9;

fn fixture(site: &Site, format: u32) -> String {
    format!(
        "tests/fixtures/ledger-{format}/{}.sql",
        if site.database.is_postgres() { "postgres" } else { "sqlite" }
    )
}

/// Each is named for the state in which the fixture has it. The first three reach the provider first,
/// and so have the resource ids 1 to 3.
const INTENTS: [(&str, State); 14] = [
    ("keyed", State::Verifying),
    ("listed", State::Reconciling),
    ("keyed", State::Sending),
    ("paused", State::Pending),
    ("paused", State::Cancelled),
    ("keyed", State::Verified),
    ("keyed", State::Failed),
    ("keyed", State::Unverified),
    ("keyed", State::DuplicateBlocked),
    ("keyed", State::Deferred),
    ("blind", State::Ambiguous),
    ("blind", State::Closed),
    ("forgetful", State::StaleEvidence),
    ("unsourced", State::Unknown),
];

fn intent((provider, state): (&str, State)) -> pb::PublishRequest {
    pb::PublishRequest {
        labels: [("was".into(), state.name().into())].into(),
        ..post(provider, state.name())
    }
}

/// From format 3 on: one that waits for the fixture's PENDING, one scheduled for 2100, and a file after that.
fn steps() -> [pb::PublishRequest; 3] {
    let file = pb::File {
        digest: sha256_label(b"bytes"),
        name: "a.png".into(),
        media_type: "image/png".into(),
        size: None,
    };
    [
        reply_to("PENDING", post("keyed", "reply")),
        pb::PublishRequest {
            send_after_time: Some(pb::timestamp(4_102_444_800_000)),
            ..post("keyed", "scheduled")
        },
        pb::PublishRequest { after: vec!["scheduled".into()], ..image("news", file) },
    ]
}

/// From format 4 on. It is paused, with all of its provider's stored accounts.
fn of_a_stored_account() -> pb::PublishRequest {
    pb::PublishRequest { provider: "paused".into(), ..post_as("carol", "stored") }
}

/// From format 5 on: a subject that an audit found edited, its changes, and one intent that awaits approval.
fn after_the_publish() -> [pb::PublishRequest; 5] {
    let later = Some(pb::timestamp(4_102_444_800_000));
    [
        post("media", "subject"),
        amendment("subject", "corrected"),
        pb::PublishRequest { send_after_time: later, ..withdrawal("subject") },
        post("keyed", "cut"),
        post("guarded", "unapproved"),
    ]
}

#[test]
fn the_migrations_are_as_released() {
    for (name, format) in [
        "m0001_ledger",
        "m0002_compact",
        "m0003_publications",
        "m0004_accounts",
        "m0005_changes",
        "m0006_packed_snapshots",
        "m0007_holds",
        "m0008_witnesses",
        "m0009_plans",
    ]
    .into_iter()
    .zip(1..)
    {
        let digest = sha256_label(project_text(&format!("migrations/src/{name}.sql")).as_bytes());
        assert_eq!(digest, project_text(&format!("tests/fixtures/ledger-{format}/migration.sha256")).trim());
    }
}

#[tokio::test]
async fn format_1_opens_whole_and_its_active_transactions_finish() {
    opens_whole(holding(1).await).await;
}

#[tokio::test]
async fn format_2_opens_whole_and_its_active_transactions_finish() {
    opens_whole(holding(2).await).await;
}

#[tokio::test]
async fn format_3_opens_whole_and_its_steps_go_on_waiting_or_go() {
    let (site, server) = opens_whole(holding(3).await).await;
    let found = server.publish_batch(&steps()).await;
    let reasons: Vec<_> = found.iter().map(pb::Transaction::reason).collect();
    assert_eq!(reasons[1..], [pb::Reason::Scheduled, pb::Reason::WaitingForPrerequisite]);
    assert_eq!((found[2].files["file"].size, site.tally("scheduled")), (Some(5), (0, 0)));
    let ([reply], [earlier]) = (&site.provider.posts_on("reply")[..], &site.provider.posts_on("PENDING")[..])
    else {
        panic!("not one of each")
    };
    assert_eq!(reply.field("reply_to"), Some(earlier.id.to_string()));
}

#[tokio::test]
async fn format_4_opens_whole_with_its_stored_accounts_and_tokens() {
    let (site, server) = opens_whole(holding(4).await).await;
    server.publish(of_a_stored_account()).await;
    server
        .publish(pb::PublishRequest { provider: "refreshing".into(), ..post_as("alice", "refreshed") })
        .await;
    let authors =
        ["stored", "refreshed"].map(|board| site.provider.posts_on(board)[0].field("author").unwrap());
    assert_eq!(authors, ["carol", "alice"]);
}

#[tokio::test]
async fn format_5_opens_whole_with_its_changes_findings_and_approvals() {
    let (site, server) = opens_whole(holding(5).await).await;
    assert_changes_are_kept(&site, &server).await;
}

#[tokio::test]
async fn format_6_opens_whole_with_every_reason_and_its_packed_snapshots() {
    opens_with_every_feature(holding(6).await).await;
}

#[tokio::test]
async fn format_7_opens_whole_and_knows_its_callers_tokens() {
    let mut site = opens_with_every_feature(holding(7).await).await;
    site.set("callers.newsroom.token.file = 'shop.token'\ncallers.shop.token.file = 'newsroom.token'");
    assert_has(&site.pubtx(&["serve"]).await.ends(1), r#"intent_scope = "newsroom""#);
}

/// A fixture is a dump, so loading it is a restore.
#[tokio::test]
async fn format_8_opens_whole_and_knows_that_it_was_copied() {
    let site = holding(8).await;
    let server = site.start().await;
    let loss = if site.database.is_postgres() { pb::Loss::Copied } else { pb::Loss::WitnessMissing };
    assert_eq!(server.status().await.loss(), loss);

    let site = holding(8).await;
    site.database.execute("DELETE FROM ledger_lineage; DELETE FROM ledger_witnesses").await;
    opens_with_every_feature(site).await;
}

/// From format 9 on: a plan whose first step was moved, and whose second was replaced.
fn plan(day: u32, text: &str) -> String {
    let step = "to = 'keyed/alice', operation = 'post', params.board = 'plan'";
    format!(
        "name = 'plan'\nsteps.moved = {{ {step}, payload.text = 'moved', at = 2100-01-0{day}T00:00:00Z }}\n\
             steps.mended = {{ {step}, payload.text = '{text}', at = 'in 30000d' }}"
    )
}

#[tokio::test]
async fn format_9_opens_whole_with_its_plans() {
    let site = holding(9).await;
    site.database.execute("DELETE FROM ledger_lineage; DELETE FROM ledger_witnesses").await;
    let site = opens_with_every_feature(site).await;
    let server = site.start().await;
    site.write("plan.toml", plan(2, "mended"));
    let shown = server.pubtx_as("newsroom", &["apply", "plan.toml", "--dry-run"]).await.ends(0);
    assert_eq!(shown.matches("SCHEDULED, and stays as it is").count(), 2, "{shown}");
    assert_has(&server.pubtx(&["get", "plan/mended"]).await.ends(5), "plan/mended#revision-2");
}

#[tokio::test]
async fn the_copies_that_format_6_named_in_a_sentence_are_kept() {
    let site = holding(6).await;
    site.database.execute("UPDATE findings SET verdict = 5, detail = 'its marker is also on 71, 72'").await;
    let server = site.start().await;
    let id = server.publish(post("media", "subject")).await.publish_transaction_id;
    let request = pb::GetEvidenceRequest { publish_transaction_id: id };
    let evidence = server.api().await.get_evidence(request).await.unwrap().into_inner();
    assert_eq!(
        Vec::from_iter(evidence.related_resources.iter().map(|copy| &*copy.provider_resource_id)),
        ["71", "72"]
    );
}

async fn opens_with_every_feature(mut site: Site) -> Site {
    let receiver = site.add_webhook(200).await;
    let ledger =
        Ledger::open(&site.database.location, &pubtx_ledger::Options::with_lease(Span::millis(30_000)))
            .await
            .unwrap();
    assert_eq!(ledger.line("newsroom", "withdrawn").await.unwrap(), ["no withdrawn", "too late"]);
    ledger.close().await;
    drop(ledger);
    let (site, server) = opens_whole(site).await;
    ledger_features::assert_kept(&site, &server, &receiver).await;
    assert_changes_are_kept(&site, &server).await;
    let differing = server.publish(intent(("keyed", State::Unverified))).await;
    assert_has(&differing.explanation, "cut");
    assert!(!server.get(&differing.publish_transaction_id).await.explanation.contains("cut"));
    server.stop().await;
    site
}

async fn assert_changes_are_kept(site: &Site, server: &Server) {
    let found = server.publish_batch(&after_the_publish()).await;
    assert_eq!([found[0].state(), found[1].state()], [State::Verified; 2]);
    let reasons: Vec<_> = found[2..].iter().map(pb::Transaction::reason).collect();
    assert_eq!(reasons, [pb::Reason::Scheduled, pb::Reason::DifferenceAccepted, pb::Reason::NeedsApproval]);
    assert_has(&server.pubtx(&["audit", "--findings"]).await.stdout, &found[0].publish_transaction_id);
    assert_eq!(site.tally("unapproved"), (0, 0));
    server.resolve(&found[4].publish_transaction_id, Action::Approve, "").await.unwrap();
    assert_eq!(server.outcome(&found[4].publish_transaction_id).await.state(), State::Verified);
    assert_eq!(site.tally("unapproved"), (1, 1));
}

#[tokio::test]
async fn a_migration_that_stops_at_its_last_step_leaves_format_1_as_it_was() {
    let site = holding(1).await;
    site.database.execute("CREATE TABLE sign_outs (in_the_way TEXT)").await;
    let before = site.database.dump().await;
    assert_has(&site.pubtx(&["serve"]).await.ends(1), "already exists");
    assert_eq!(site.database.dump().await, before);
    site.database.execute("DROP TABLE sign_outs").await;
    opens_whole(site).await;
}

/// A site whose ledger is a format's fixture.
pub(super) async fn holding(format: u32) -> Site {
    let site = site(format).await;
    site.database.execute(&project_text(&fixture(&site, format))).await;
    site
}

async fn opens_whole(site: Site) -> (Site, Server) {
    let ledger =
        Ledger::open(&site.database.location, &pubtx_ledger::Options::with_lease(Span::millis(30_000)))
            .await
            .unwrap();
    for (_, state) in INTENTS {
        let record = ledger.find("newsroom", state.name()).await.unwrap().unwrap();
        assert_eq!(record.transaction.state().name(), state.name());
        assert_eq!(
            ledger.payload(record.id).await.unwrap().unwrap(),
            format!(r#"{{"text":"{}"}}"#, state.name())
        );
        assert!(!ledger.history(record.id, 0, 100).await.unwrap().is_empty());
    }
    assert_eq!(
        ledger.tallies().await.unwrap().iter().map(|tally| tally.state).collect::<BTreeSet<_>>().len(),
        State::all().count()
    );
    ledger.close().await;
    drop(ledger);

    // The provider is given what it held then, by another ledger that sends the same bytes.
    let mut earlier = self::site(1).await;
    earlier
        .set(&format!("providers.keyed.proxy = '{0}'\nproviders.listed.proxy = '{0}'", site.provider.url()));
    let server = earlier.start().await;
    for case in &INTENTS[..3] {
        server.publish(intent(*case)).await;
    }
    let server = site.start().await;
    server.pubtx(&["resume", "paused"]).await.ends(0);
    for case @ (_, state) in INTENTS {
        let transaction = server.publish(intent(case)).await;
        let was_active = state <= State::Verifying;
        assert_eq!(transaction.state(), if was_active { State::Verified } else { state }, "{transaction:#?}");
        assert_eq!(site.tally(state.name()).1, usize::from(was_active), "{state:?}");
        let labelled =
            server.list(pb::TransactionFilter { labels: transaction.labels, ..Default::default() }).await;
        assert_eq!(labelled.len(), 1);
    }
    assert!(server.publish(intent(INTENTS[5])).await.read_back_snapshot.unwrap().body.contains("VERIFIED"));
    (site, server)
}

#[tokio::test]
#[ignore = "writes the fixture of a new ledger format"]
async fn write_fixture() {
    let (mut site, tokens) = (site(FORMAT).await, wiremock::MockServer::start().await);
    let granted = serde_json::json!({ "access_token": "secret-of-alice", "refresh_token": "its successor" });
    let granted = wiremock::ResponseTemplate::new(200).set_body_json(granted);
    wiremock::Mock::given(wiremock::matchers::any()).respond_with(granted).mount(&tokens).await;
    site.set(&format!("providers.refreshing.oauth_client.token_url = '{}'", tokens.uri()));
    let _receiver = site.add_webhook(503).await;
    assert!(!project(&fixture(&site, FORMAT)).exists(), "a released fixture never changes");
    let server = site.start().await;
    server.pubtx(&["pause", "paused", "--note", "for the fixture"]).await.ends(0);
    for case @ (_, state) in INTENTS {
        let script = match state {
            State::Verifying => Script { reads: [HANG].into(), ..Script::default() },
            State::Reconciling => Script { lookups: [HANG].into(), ..Script::creates([Fault::LoseResponse]) },
            State::Sending => Script::creates([HANG]),
            State::Failed => Script::creates([Fault::status(400)]),
            State::Deferred => Script::creates([Fault::status(401)]),
            State::DuplicateBlocked => Script::creates([Fault::KeyReused]),
            State::Unverified => Script::creates([Fault::rewrite("text", "cut")]),
            State::Ambiguous | State::Closed | State::StaleEvidence => Script::creates([Fault::LoseResponse]),
            _ => Script::default(),
        };
        site.provider.script(state.name(), script);
        let id = server.submit(intent(case)).await;
        match state {
            State::Cancelled => drop(server.cancel(&id).await),
            State::Closed => drop(
                server.resolve(&server.outcome(&id).await.publish_transaction_id, Action::Close, "").await,
            ),
            State::Sending => site.await_create(state.name()).await,
            _ => {}
        }
        until("it is in its state", async || server.get(&id).await.state() == state).await;
    }
    site.write("a.png", "bytes");
    server.upload("a.png").await;
    for step in steps() {
        server.submit(step).await;
    }
    let carol = pb::PutAccountRequest { provider: "paused".into(), ..tenant("carol", "secret-of-carol") };
    server.newsroom().await.account_service().put_account(carol).await.unwrap();
    server.submit(of_a_stored_account()).await;
    server.publish(post("refreshing", "first")).await;
    let [subject, corrected, withdrawal, cut, unapproved] = after_the_publish();
    site.script("cut", [Fault::rewrite("text", "c")]);
    for request in [subject, corrected, unapproved] {
        server.publish(request).await;
    }
    server.submit(withdrawal).await;
    server.resolve(&server.publish(cut).await.publish_transaction_id, Action::Accept, "").await.unwrap();
    site.provider.edit("subject", &site.provider.posts_on("subject")[0].id.to_string(), "text", "edited");
    server.pubtx(&["audit", "--provider", "media"]).await.ends(4);
    for (day, text) in [(1, "mneded"), (2, "mended")] {
        site.write("plan.toml", plan(day, text));
        server.pubtx_as("newsroom", &["apply", "plan.toml", "--no-wait"]).await.ends(0);
    }
    ledger_features::write(&site, &server).await;
    drop(server);
    // Its leases would have run out long before any later release opens the ledger.
    site.database.execute("UPDATE replicas SET expires_at = 0").await;
    site.database.execute("UPDATE chores SET expires_at = 0").await;
    let mut dump =
        std::process::Command::new(if site.database.is_postgres() { "pg_dump" } else { "sqlite3" });
    match site.database.name {
        Some(_) => dump.args(["--inserts", "--no-owner", &site.database.url]),
        None => dump.arg(site.path("pubtx.db")).arg(".dump"),
    };
    let sql = run(dump).await.ends(0);
    let statements: Vec<_> =
        sql.lines().filter(|line| !(line.is_empty() || line.starts_with(['-', '\\']))).collect();
    std::fs::write(project(&fixture(&site, FORMAT)), statements.join("\n") + "\n").unwrap();
}

#[tokio::test]
async fn an_intent_of_format_1_is_bound_to_the_id_that_its_account_has_at_the_upgrade() {
    let mut site = holding(1).await;
    site.start().await.stop().await;
    site.write("bob.secret", pubtx_mock::secret_of("bob"));
    site.set("providers.paused.accounts.alice = { id = 'bob', secret.file = 'bob.secret' }");
    let server = site.start().await;
    server.pubtx(&["resume", "paused"]).await.ends(0);
    let held = server.publish(intent(("paused", State::Pending))).await;
    assert_eq!((held.reason(), site.tally("PENDING")), (pb::Reason::AccountChanged, (0, 0)));
}
