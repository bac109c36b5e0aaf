//! Plans through the API, with no file.

use pubtx_mock::Kind;
use serde_json::{Value, json};

use super::{LATER, thread};
use crate::support::desk::Desk;
use crate::support::json::{each, intent, items, named, with};
use crate::support::{assert_has, assert_lacks};

fn step(name: &str, fields: Value) -> Value {
    json!({ "request": intent(name, with(&fields, json!({ "wait": null }))) })
}

#[tokio::test]
async fn an_edit_that_races_its_send_publishes_one_text() {
    let (desk, mut wanted) = (Desk::start("").await, Vec::new());
    for name in (0..10).map(|number| number.to_string()) {
        let apply = async |text| {
            let steps = [step(&name, json!({ "payload": { "text": format!("{name} {text}") } }))];
            desk.call("newsroom", "ApplyPlan", json!({ "plan": name, "steps": steps, "wait": "0s" })).await
        };
        apply("old").await;
        wanted.push(format!("{name} {}", if apply("new").await["stopped"] == true { "old" } else { "new" }));
        desk.settled(&desk.step(&name).await).await;
    }
    assert_eq!(desk.texts("news"), wanted);
}

#[tokio::test]
async fn a_plan_is_applied_moved_and_withdrawn() {
    let desk = Desk::start("").await;
    let apply = async |text, validate_only| {
        let first = step("a", json!({ "payload": { "text": text }, "sendAfterTime": LATER }));
        let steps = [first, step("b", json!({ "after": ["a"] }))];
        let plan = json!({ "plan": "p", "steps": steps, "wait": "0s", "validateOnly": validate_only });
        let answer = desk.call("newsroom", "ApplyPlan", plan).await;
        let actions = each(items(&answer["steps"]), "action").join(" ").replace("ACTION_", "");
        format!("stopped: {}, {actions}", answer["stopped"])
    };
    assert_eq!(
        [apply("frist", true).await, apply("frist", false).await],
        ["stopped: false, RECORD RECORD"; 2]
    );
    assert_eq!(apply("first", false).await, "stopped: false, REPLACE REPLACE");
    assert_eq!(apply("first", false).await, "stopped: false, LEAVE LEAVE");
    let first = named(&desk.step("a").await);
    assert_has(&desk.refusal("shop", "MoveTransaction", &first).await, "404");
    desk.send_now("a").await;
    desk.settled(&desk.step("b").await).await;
    desk.refusal("newsroom", "MoveTransaction", with(&first, json!({ "sendAfterTime": LATER }))).await;
    assert_eq!(apply("second", false).await, "stopped: true, STOP LEAVE");
    assert_eq!(desk.texts("news"), ["b", "first"]);
    for which in [first, json!({ "names": { "plan": "p" } })] {
        for step in items(&desk.call("newsroom", "WithdrawPublication", which).await["steps"]) {
            desk.settled(&step["transaction"]).await;
        }
    }
    assert_eq!(desk.writes("news"), "POST POST DELETE DELETE");
    let deletions = desk.received("news", &[Kind::Change]);
    assert_eq!(Vec::from_iter(deletions.iter().flat_map(|write| desk.deleted_by(write))), ["b", "first"]);
}

#[tokio::test]
async fn a_publication_is_cancelled_by_its_names() {
    let mut desk = Desk::unstarted().await;
    for text in ["frist", "first"] {
        desk.restart("").await;
        desk.apply_steps(&thread(text, LATER), "", 5).await;
    }
    let names = json!({ "names": { "steps": ["launch/post", "launch/link"] } });
    let answer = desk.call("newsroom", "CancelPublication", names).await;
    assert_eq!(each(items(&answer["steps"]), "state"), ["STATE_CANCELLED"; 2]);
    assert_lacks(&desk.cli("oncall", "list --scheduled", 0).await, "launch");
}
