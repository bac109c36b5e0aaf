//! The story of a publication: two uploads, and the post that takes their ids.

use anyhow::ensure;
use pubtx_client::{Client, Outcome};
use pubtx_mock::{Fault, MockProvider, Script};
use pubtx_proto as pb;

use super::{PATIENCE, TEXT};
use crate::output::{safe, say};
use crate::show;
use pubtx_rig::post;

const BOARD: &str = "gallery";

pub async fn tell(client: &Client, provider: &MockProvider) -> anyhow::Result<()> {
    let (folder, image_board) = (tempfile::tempdir()?, format!("{BOARD}/images"));
    provider.script(&image_board, Script::creates([Fault::LoseResponse]));
    provider.script(BOARD, Script::creates([Fault::LoseResponse]));

    let (mut steps, mut last) = (Vec::new(), post("media", BOARD, "gallery/post", TEXT));
    last.payload = serde_json::json!({ "text": TEXT, "images": [null, null] }).to_string();
    for (place, colour) in ["red", "blue"].into_iter().enumerate() {
        let (path, intent_id) = (folder.path().join(format!("{colour}.svg")), format!("{BOARD}/{colour}"));
        std::fs::write(&path, format!(r#"<svg><circle r="9" fill="{colour}"/></svg>"#))?;
        steps.push(pb::PublishRequest {
            operation: "image".into(),
            payload: String::new(),
            files: [("file".into(), client.upload(&path).await?)].into(),
            ..post("media", BOARD, &intent_id, "")
        });
        last.inputs.push(pb::Input {
            publish_intent_id: intent_id,
            output: "number".into(),
            target: Some(pb::input::Target::Pointer(format!("/images/{place}"))),
            placeholder: String::new(),
        });
    }
    steps.push(last);

    let outcomes = client.publish_batch(&steps, PATIENCE).await?;
    show::steps(&outcomes.iter().map(|outcome| outcome.transaction().clone()).collect::<Vec<_>>())?;
    let (posts, images) = (provider.posts_on(BOARD), provider.posts_on(&image_board).len());
    ensure!(
        outcomes.iter().all(Outcome::is_published) && posts.len() == 1,
        "this story should end with three verified steps and one post"
    );
    say!("  provider has:  {}", safe(&posts.iter().map(|post| &*post.json).collect::<String>()));
    say!("                 and {images} uploads; one that no post names is seen by nobody\n");
    Ok(())
}
