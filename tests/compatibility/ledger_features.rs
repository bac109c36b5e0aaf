//! The rest of what a fixture holds from format 6 on: each reason that was added since format 1, a line of changes,
//! an approval that was given, a refused account and a webhook's position.

use pubtx_mock::{Fault, KEYED_PROFILE, MEDIA_PROFILE, Script};
use pubtx_proto::account::Health;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Reason, State};
use wiremock::MockServer;

use crate::end_to_end::changes::{amendment, withdrawal};
use crate::end_to_end::uploads::{files_in, image};
use crate::support::{Server, Site, input, post, post_as, reply_to, tenant, until};

/// By intent id.
const STANDINGS: [(&str, State, Reason); 10] = [
    ("orphan", State::Cancelled, Reason::PrerequisiteFailed),
    ("taker", State::Cancelled, Reason::InputUnusable),
    ("late", State::Cancelled, Reason::SendWindowPassed),
    ("unread", State::Closed, Reason::NotVerifiable),
    ("lost.png", State::Deferred, Reason::FileUnavailable),
    ("dave", State::Deferred, Reason::CredentialsRefused),
    ("erin", State::Deferred, Reason::AccountChanged),
    ("no withdrawn", State::Verified, Reason::Unspecified),
    ("too late", State::Cancelled, Reason::PrerequisiteFailed),
    ("settling", State::Pending, Reason::WaitingForPrerequisite),
];

pub(super) fn add_providers(site: &mut Site) {
    site.add_mock("unread", KEYED_PROFILE.split("[operations.post.read_back]").next().unwrap());
    site.set("providers.unread.unverifiable = 'close'");
    let with_output = "[operations.post]\noutputs = { missing = '/missing' }";
    site.add_mock("sparse", &KEYED_PROFILE.replace("[operations.post]", with_output));
    site.add_mock("slow", &MEDIA_PROFILE.replace("settle = \"1s\"", "settle = \"90years\""));
}

/// The intents FAILED and PENDING have to be recorded already.
pub(super) async fn write(site: &Site, server: &Server) {
    // Too large to be sent from memory.
    site.write("lost.png", vec![0; 1 << 20]);
    let lost = server.upload("lost.png").await;
    files_in(&site.path("store")).into_iter().for_each(|path| std::fs::remove_file(path).unwrap());
    let inputs = vec![input("giver", "missing", "/reply_to")];
    site.provider.script("unsettled", Script { changes: [Fault::LoseResponse].into(), ..Script::default() });
    for request in [
        pb::PublishRequest { after: vec!["FAILED".into()], ..post("keyed", "orphan") },
        post("sparse", "giver"),
        pb::PublishRequest { inputs, ..reply_to("giver", post("keyed", "taker")) },
        pb::PublishRequest { send_before_time: Some(pb::timestamp(1000)), ..post("keyed", "late") },
        post("unread", "unread"),
        image("lost", lost),
        post("media", "withdrawn"),
        withdrawal("withdrawn"),
        amendment("withdrawn", "too late"),
        post("slow", "unsettled"),
        amendment("unsettled", "unanswered"),
    ] {
        server.publish(request).await;
    }
    let settling = server.submit(amendment("unsettled", "settling")).await;
    until("it has a time to go", async || server.get(&settling).await.next_action_time.is_some()).await;

    let approved = pb::PublishRequest { after: vec!["PENDING".into()], ..post("guarded", "approved") };
    let approved = server.publish(approved).await.publish_transaction_id;
    server.pubtx(&["evidence", &approved]).await.ends(0);
    server.resolve(&approved, Action::Approve, "").await.unwrap();

    refused_once(server, "dave").await;
    let of_erin = refused_once(server, "erin").await;
    let erin = pb::DeleteAccountRequest { provider: "sparse".into(), target_account: "erin".into() };
    server.newsroom().await.account_service().delete_account(erin).await.unwrap();
    server.resolve(&of_erin, Action::Retry, "").await.unwrap();
    server.outcome(&of_erin).await;
    assert_standings(server).await;
}

/// Puts an account with a wrong secret, and gives the id of the transaction that it then holds.
async fn refused_once(server: &Server, name: &str) -> String {
    let account = pb::PutAccountRequest { provider: "sparse".into(), ..tenant(name, "wrong") };
    server.newsroom().await.account_service().put_account(account).await.unwrap();
    let held = server.publish(pb::PublishRequest { provider: "sparse".into(), ..post_as(name, name) }).await;
    until("its refusal is stored", async || health_of(server, name).await == Health::NeedsCredential).await;
    held.publish_transaction_id
}

async fn health_of(server: &Server, name: &str) -> Health {
    let request = pb::GetAccountRequest { provider: "sparse".into(), target_account: name.into() };
    let found = server.newsroom().await.account_service().get_account(request).await.unwrap();
    found.into_inner().account.unwrap().health()
}

async fn find(server: &Server, intent_id: &str) -> pb::Transaction {
    let filter = pb::TransactionFilter { publish_intent_id: intent_id.into(), ..Default::default() };
    server.list(filter).await.pop().unwrap_or_else(|| panic!("{intent_id} is not in the ledger"))
}

async fn assert_standings(server: &Server) {
    for (intent_id, state, reason) in STANDINGS {
        let one = find(server, intent_id).await;
        assert_eq!((one.state(), one.reason()), (state, reason), "{intent_id}");
    }
}

/// `receiver` is the webhook's.
pub(super) async fn assert_kept(site: &Site, server: &Server, receiver: &MockServer) {
    assert_standings(server).await;
    assert_eq!(health_of(server, "dave").await, Health::NeedsCredential);
    // Its prerequisite has gone out by now, and nobody approves it a second time.
    let approved = find(server, "approved").await.publish_transaction_id;
    assert_eq!((server.outcome(&approved).await.state(), site.tally("approved")), (State::Verified, (1, 1)));
    for one in server.list(pb::TransactionFilter::default()).await {
        let entries = server.history(&one.publish_transaction_id).await;
        assert!(
            entries.iter().all(|entry| entry.kind() != pb::history_entry::Kind::Unspecified),
            "{entries:#?}"
        );
    }
    // A webhook that had lost its position would get only what has ended since the ledger was opened.
    let is_old =
        |request: &wiremock::Request| String::from_utf8_lossy(&request.body).contains("transaction.failed");
    until("an old outcome is delivered", async || {
        receiver.received_requests().await.unwrap().iter().any(is_old)
    })
    .await;
}
