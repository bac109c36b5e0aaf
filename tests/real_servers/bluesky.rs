use pubtx_proto::{self as pb, State};
use serde_json::{Value, json};

use super::uploads::texts_at;
use super::{INTENTS, Trial};
use crate::support::{Server, assert_has, input, request};

pub async fn trial() -> Trial {
    let mut trial = Trial::new("bluesky", "bluesky", "").await;
    for provider in ["direct", "lossy"] {
        trial.site.set(&format!("providers.{provider}.accounts.alice.id = '{}'", trial.real.fact("DID")));
    }
    trial
}

pub async fn records(trial: &Trial) -> Value {
    let list = format!(
        "/xrpc/com.atproto.repo.listRecords?repo={}&collection=app.bsky.feed.post&limit=100",
        trial.real.fact("DID")
    );
    trial.real.ask(&list, None).await["records"].clone()
}

pub fn post(name: &str, more: Value) -> pb::PublishRequest {
    let mut record = json!({ "text": name });
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    pb::PublishRequest { publish_intent_id: name.into(), ..request("lossy", "post", &[], record) }
}

#[tokio::test]
#[ignore = "needs Bluesky's PDS"]
async fn threads_with_images() {
    let mut trial = trial().await;
    let threads = INTENTS / 2;
    for number in 0..threads {
        trial.site.write(
            &format!("{number}.png"),
            [std::fs::read(crate::support::project("docs/console.png")).unwrap(), vec![number as u8]]
                .concat(),
        );
    }
    let work = async |server: &Server| {
        let mut requests = Vec::new();
        for number in 0..threads {
            let [image, root, reply] = ["image", "root", "reply"].map(|step| format!("{step} {number}"));
            let files = [("file".into(), server.upload(&format!("{number}.png")).await)].into();
            let embed = json!({ "embed": { "$type": "app.bsky.embed.images", "images": [{ "alt": "Q&A é", "image": null }] } });
            let slots = json!({ "uri": null, "cid": null });
            let links = ["root", "parent"].into_iter().flat_map(|link| {
                ["uri", "cid"].map(|output| input(&root, output, &format!("/reply/{link}/{output}")))
            });
            requests.extend([
                pb::PublishRequest {
                    publish_intent_id: image.clone(),
                    files,
                    ..request("lossy", "image", &[], "")
                },
                pb::PublishRequest {
                    inputs: vec![input(&image, "blob", "/embed/images/0/image")],
                    ..post(&root, embed)
                },
                pb::PublishRequest {
                    inputs: links.collect(),
                    ..post(&reply, json!({ "reply": { "root": slots, "parent": slots } }))
                },
            ]);
        }
        server.publish_batch(&requests).await
    };
    let ended = trial.through_the_proxy(work).await;
    assert!(
        ended.iter().all(|step| step.operation == "image" || step.state() == State::Verified),
        "{ended:#?}"
    );
    let records = records(&trial).await;
    assert_eq!(texts_at(&records, "/uri").len(), 2 * threads);
    for number in 0..threads {
        let by_text = |text: String| {
            records.as_array().unwrap().iter().find(|record| record["value"]["text"] == text).unwrap()
        };
        let (root, reply) = (by_text(format!("root {number}")), by_text(format!("reply {number}")));
        assert_eq!(reply["value"]["reply"]["parent"], json!({ "uri": root["uri"], "cid": root["cid"] }));
        let cid = root["value"]["embed"]["images"][0]["image"]["ref"]["$link"].as_str().unwrap();
        let url = format!(
            "{}/xrpc/com.atproto.sync.getBlob?did={}&cid={cid}",
            trial.real.fact("BASE_URL"),
            trial.real.fact("DID")
        );
        let image = trial.real.client().get(url).send().await.unwrap().bytes().await.unwrap();
        assert!(image == std::fs::read(trial.site.path(&format!("{number}.png"))).unwrap());
    }
    println!("{}", trial.probe("direct/alice", "post", &[]).await.ends(0));
}

#[tokio::test]
#[ignore = "needs Bluesky's PDS"]
async fn plain_text_gets_its_links_tags_and_mentions() {
    let trial = trial().await;
    let did = trial.real.fact("DID");

    let text = format!("é @{} #día https://example.com/a.", trial.real.fact("LOGIN"));
    let server = trial.site.start().await;
    let ended = server.publish(request("direct", "post", &[], json!({ "text": text }))).await;
    assert_eq!(ended.state(), State::Verified, "{ended:#?}");
    let facets = &records(&trial).await[0]["value"]["facets"];
    let shown =
        [(0, "did"), (1, "tag"), (2, "uri")].map(|(place, name)| facets[place]["features"][0][name].as_str());
    assert_eq!(shown, [did, "día", "https://example.com/a"].map(Some));
    assert_has(&server.pubtx(&["audit", "--json"]).await.ends(0), "UNCHANGED");
}
