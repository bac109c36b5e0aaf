//! Plans that take several calls.

use pubtx_proto::{self as pb, step_result::Action};

use crate::support::{PATIENCE, Site, post_on};

fn plan(texts: impl Iterator<Item = (usize, String)>) -> pb::ApplyPlanRequest {
    let step = |(number, text): (usize, String)| pb::PlanStep {
        request: Some(pb::PublishRequest {
            publish_intent_id: number.to_string(),
            // It waits for the step before, across the end of a call too.
            after: Vec::from_iter((number > 400).then(|| (number - 1).to_string())),
            send_after_time: Some(pb::timestamp(200_000_000_000_000)),
            ..post_on("keyed", "news", &text)
        }),
        ..Default::default()
    };
    pb::ApplyPlanRequest { plan: "long".into(), steps: texts.map(step).collect(), ..Default::default() }
}

fn numbered(count: usize) -> impl Iterator<Item = (usize, String)> {
    (0..count).map(|number| (number, number.to_string()))
}

#[tokio::test]
async fn an_edit_in_one_call_reaches_the_steps_of_a_later_one_that_was_unchanged() {
    let site = Site::new().await;
    let server = site.start().await;
    let apply = async |plan| server.newsroom().await.apply_plan(&plan, PATIENCE).await.unwrap();
    assert!(!apply(plan(numbered(1002))).await.unchanged);
    assert!(apply(plan(numbered(1002))).await.unchanged);

    let edited =
        numbered(1002).map(|(number, text)| (number, if number == 998 { "mended".into() } else { text }));
    let answer = apply(plan(edited)).await;
    let changed = answer.steps.iter().filter(|step| step.action() != Action::Leave);
    let changed = Vec::from_iter(changed.map(|step| (&*step.step, step.action())));
    assert_eq!(changed, ["998", "999", "1000", "1001"].map(|name| (name, Action::Replace)));
    assert!(!answer.stopped && answer.dropped_steps.is_empty());
}

#[tokio::test]
async fn a_call_that_omits_the_other_steps_cancels_none_of_them() {
    let site = Site::new().await;
    let server = site.start().await;
    let first = server.newsroom().await.apply_plan(&plan(numbered(2)), PATIENCE).await.unwrap();
    let part = pb::ApplyPlanRequest { prune: true, omits_other_steps: true, ..plan(numbered(1)) };
    assert!(server.api().await.apply_plan(part).await.unwrap().into_inner().needs_other_steps);
    let other = first.steps[1].transaction.as_ref().unwrap();
    assert_eq!(server.get(&other.publish_transaction_id).await.state(), pb::State::Pending);
}

#[tokio::test]
async fn pruning_names_the_published_step_that_is_gone_and_none_of_another_call() {
    let site = Site::new().await;
    let server = site.start().await;
    let with_due = |mut plan: pb::ApplyPlanRequest, names: &[&str]| {
        plan.steps.extend(names.iter().map(|name| pb::PlanStep {
            request: Some(pb::PublishRequest {
                publish_intent_id: (*name).into(),
                ..post_on("keyed", "now", name)
            }),
            ..Default::default()
        }));
        pb::ApplyPlanRequest { prune: true, ..plan }
    };
    let apply = async |plan| server.newsroom().await.apply_plan(&plan, PATIENCE).await.unwrap();
    let first = apply(with_due(plan(numbered(1000)), &["kept", "gone", "former"])).await;
    for step in &first.steps[1000..] {
        let id = &step.transaction.as_ref().unwrap().publish_transaction_id;
        assert_eq!(server.outcome(id).await.state(), pb::State::Verified);
    }
    let mut second = with_due(plan(numbered(1000)), &["kept", "former"]);
    second.steps[1001].former_names = vec!["former".into()];
    second.steps[1001].request.as_mut().unwrap().publish_intent_id = "renamed".into();
    let answer = apply(second).await;
    assert_eq!(Vec::from_iter(answer.published_steps.iter().map(|one| &*one.step)), ["gone"]);
    assert_eq!((first.published_steps.len(), site.tally("now")), (0, (3, 3)));
}
