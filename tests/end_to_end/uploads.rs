//! Files: into the store, and from it to the provider.

use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use pubtx_contract::sha256_label;
use pubtx_mock::Fault;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Reason, State};

use crate::support::{Server, Site, assert_has, input, noise, post, reason, until};

pub fn image(board: &str, file: pb::File) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: file.name.clone(),
        operation: "image".into(),
        payload: String::new(),
        files: [("file".into(), file)].into(),
        ..post("media", board)
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Files of one piece and of several, through lost answers, and the post that names them.
pub async fn publishes_a_post_with_images(site: &Site, server: &Server) {
    site.script("news/images", [Fault::LoseResponse, Fault::LoseRequest]);
    site.script("news", [Fault::LoseResponse]);
    let contents = [noise(1, 0), noise(2, 1000), noise(3, (11 << 20) + 1)];
    let (mut steps, mut last) = (Vec::new(), post("media", "news"));
    last.payload = r#"{"text": "news", "images": [null, null, null]}"#.into();
    for (place, content) in contents.iter().enumerate() {
        let name = format!("photo #{place} & é.png");
        site.write(&name, content);
        steps.push(image("news", server.upload(&name).await));
        last.inputs.push(input(&name, "number", &format!("/images/{place}")));
    }
    steps.push(last);
    server.publish_batch(&steps).await;

    let ([post], images) = (&site.provider.posts_on("news")[..], site.provider.posts_on("news/images"))
    else {
        panic!("not one post")
    };
    let shown: serde_json::Value = serde_json::from_str(&post.json).unwrap();
    for (place, content) in contents.iter().enumerate() {
        let image = images.iter().find(|image| shown["images"][place] == image.id).unwrap();
        assert_eq!(
            (image.field("sha256"), image.field("name")),
            (Some(sha256_label(content)), Some(format!("photo #{place} & é.png")))
        );
    }
}

#[tokio::test]
async fn a_post_names_the_images_that_the_provider_holds() {
    let site = Site::with_media().await;
    publishes_a_post_with_images(&site, &site.start().await).await;
}

#[tokio::test]
async fn a_damaged_or_missing_file_never_arrives_and_is_mended_by_uploading_it_again() {
    let site = Site::with_media().await;
    let server = site.start().await;
    for (seed, name) in [(1, "damaged.png"), (2, "missing.png")] {
        let (content, before) = (noise(seed, 700_000), files_in(&site.path("store")));
        site.write(name, &content);
        let file = server.upload(name).await;
        let stored = files_in(&site.path("store")).into_iter().find(|path| !before.contains(path)).unwrap();
        match name {
            "damaged.png" => std::fs::write(stored, noise(9, content.len())).unwrap(),
            _ => std::fs::remove_file(stored).unwrap(),
        }
        let (held, board) = (server.publish(image(name, file)).await, format!("{name}/images"));
        assert_eq!(
            (held.state(), held.reason(), site.tally(&board)),
            (State::Deferred, Reason::FileUnavailable, (0, 0))
        );

        server.upload(name).await;
        server.resolve(&held.publish_transaction_id, Action::Retry, "").await.unwrap();
        assert_eq!(server.outcome(&held.publish_transaction_id).await.state(), State::Verified);
        assert_eq!(site.provider.posts_on(&board)[0].field("sha256"), Some(sha256_label(&content)));
    }
}

#[tokio::test]
async fn an_upload_that_meets_an_outage_is_not_called_refused() {
    let site = Site::with_media().await;
    let server = site.start().await;
    let _ = std::fs::remove_dir_all(site.path("store"));
    site.write("store", "a file in the folder's place");
    site.write("a.png", "bytes");
    let failure = server.newsroom().await.upload(site.path("a.png")).await.unwrap_err();
    assert!(matches!(failure, pubtx_client::Error::NoAnswer(_)), "{failure:?}");
}

#[tokio::test]
async fn other_bytes_at_the_provider_are_not_verified() {
    let site = Site::with_media().await;
    site.script("news/images", [Fault::rewrite("sha256", &sha256_label(b"other"))]);
    site.write("a.png", "bytes");
    let server = site.start().await;
    let held = server.publish(image("news", server.upload("a.png").await)).await;
    assert_eq!((held.state(), held.reason()), (State::Unverified, Reason::PayloadMismatch));
}

#[tokio::test]
async fn an_upload_that_breaks_off_or_is_too_large_leaves_nothing() {
    let mut site = Site::with_media().await;
    site.set("files.max_size = '4MiB'");
    let (server, store) = (site.start().await, site.path("store"));
    let chunks = || stream::repeat(pb::UploadFileRequest { chunk: noise(1, 1 << 20), digest: String::new() });
    assert_has(server.api().await.upload_file(chunks()).await.unwrap_err().message(), "files.max_size");
    until("the oversized one is gone", async || files_in(&store).is_empty()).await;

    let mut service = server.client("newsroom").await.publish_service();
    let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
    let last = stream::once(async {
        let _ = receiver.await;
        pb::UploadFileRequest { chunk: Vec::new(), digest: sha256_label(b"what the caller meant") }
    });
    let unfinished = tokio::spawn(async move { service.upload_file(chunks().take(3).chain(last)).await });
    until("it has begun", async || !files_in(&store).is_empty()).await;
    drop(sender);
    assert_has(unfinished.await.unwrap().unwrap_err().message(), "nothing was stored");
    until("the broken one is gone", async || files_in(&store).is_empty()).await;
}

#[tokio::test]
async fn a_file_that_says_it_is_too_large_is_refused_before_its_first_byte() {
    let site = Site::with_media().await;
    let server = site.start().await;
    let mut call = tonic::Request::new(stream::pending::<pb::UploadFileRequest>());
    call.metadata_mut().insert(pb::FILE_SIZE_KEY, (3_u64 << 30).into());
    assert_has(server.api().await.upload_file(call).await.unwrap_err().message(), "files.max_size");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_named_and_leaves_nothing() {
    let site = Site::with_media().await;
    let (server, limit) = (site.start().await, 8 << 20);
    rlimit::prlimit(server.pid().cast_signed(), rlimit::Resource::FSIZE, Some((limit, limit)), None).unwrap();
    site.write("large.bin", noise(1, 9 << 20));
    let said = server
        .pubtx(&["publish", "media/alice", "image", "--intent=a", "--param=board=b", "--file=file=large.bin"])
        .await;
    assert_has(&said.ends(1), "disk is full");
    until("nothing is left", async || files_in(&site.path("store")).is_empty()).await;
    assert_eq!(server.list(Default::default()).await.len(), 0);
}

#[tokio::test]
async fn a_file_is_its_callers_own_and_stays_only_while_it_is_needed() {
    let mut site = Site::with_media().await;
    site.set("files.keep_unused = '3s'\ncallers.shop.accounts = ['*/*']");
    let server = site.start().await;
    server.pubtx(&["pause", "media", "--note", "for the test"]).await.ends(0);
    for name in ["needed.png", "unused.png"] {
        site.write(name, name);
    }
    let needed = image("news", server.upload("needed.png").await);
    let id = server.submit(needed.clone()).await;
    assert_eq!(
        reason(server.client("shop").await.publish_service().publish(needed.clone()).await),
        "INVALID_FIELD"
    );

    // As after a kill between storing the bytes and recording them.
    server.upload("unused.png").await;
    site.database
        .execute(&format!("DELETE FROM files WHERE digest = '{}'", sha256_label(b"unused.png")))
        .await;
    until("the unused one is dropped", async || files_in(&site.path("store")).len() == 1).await;
    server.pubtx(&["resume", "media"]).await.ends(0);
    assert_eq!(server.outcome(&id).await.state(), State::Verified);
    until("the used one is dropped", async || files_in(&site.path("store")).is_empty()).await;
    assert_eq!(
        (server.publish(needed).await.publish_transaction_id, site.tally("news/images")),
        (id, (1, 1))
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_large_file_costs_little_memory() {
    let site = Site::with_media().await;
    let (server, mut peaks) = (site.start().await, Vec::new());
    for (name, size) in [("small.bin", 1 << 10), ("large.bin", 128 << 20)] {
        std::fs::File::create(site.path(name)).unwrap().set_len(size).unwrap();
        server.publish(image(name, server.upload(name).await)).await;
        assert_eq!(
            site.provider.posts_on(&format!("{name}/images"))[0].field("size"),
            Some(size.to_string())
        );
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        peaks.push(kibibytes.parse::<u64>().unwrap() >> 10);
    }
    assert!(peaks[1] - peaks[0] < 32, "{peaks:?} MiB");
}

#[tokio::test]
async fn the_deadline_grows_with_the_file() {
    let mut site = Site::with_media().await;
    site.set("providers.media.budget.deadline = '100s'");
    site.write("a.bin", noise(1, 1 << 20));
    let server = site.start().await;
    let ended = server.publish(image("news", server.upload("a.bin").await)).await;
    assert_eq!(ended.execution_budget.unwrap().deadline.unwrap().seconds, 108);
}

#[tokio::test]
async fn uploads_that_share_a_commit_are_all_there_after_a_kill() {
    let site = Site::with_media().await;
    let server = site.start().await;
    // Each content comes three times at once.
    let content = |number: u64| noise(number / 3, 1000);
    let names = Vec::from_iter((0..24).map(|number| format!("{number}.png")));
    names.iter().zip(0..).for_each(|(name, number)| site.write(name, content(number)));
    let files = futures_util::future::join_all(names.iter().map(|name| server.upload(name))).await;
    server.signal("KILL");
    server.end().await;

    site.start().await.publish_all(files.into_iter().map(|file| image(&file.name.clone(), file))).await;
    for (name, number) in names.iter().zip(0..) {
        let held = site.provider.posts_on(&format!("{name}/images"));
        assert_eq!(
            Vec::from_iter(held.iter().map(|one| one.field("sha256"))),
            [Some(sha256_label(&content(number)))]
        );
    }
}
