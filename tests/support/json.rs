//! The server's API as HTTP and JSON. Calls that name no caller are made as `newsroom` if they publish, and as
//! `oncall` if they look.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Server, http_client, until};

pub fn path_of(method: &str) -> String {
    let has = |words: &str| words.split(' ').any(|word| method.contains(word));
    if has("Resolve History Status Pause Resume Unknown Restore Reload Rekey Approve Audit") {
        format!("/pubtx.v1.OperatorService/{method}")
    } else if has("Account") {
        format!("/pubtx.v1.AccountService/{method}")
    } else {
        format!("/pubtx.v1.PublishService/{method}")
    }
}

/// An object with these members added or replaced.
pub fn with(object: &Value, more: Value) -> Value {
    let mut object = object.clone();
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// One member of each object.
#[track_caller]
pub fn each<'a>(objects: &'a [Value], member: &str) -> Vec<&'a str> {
    objects.iter().map(|object| text(&object[member])).collect()
}

/// A post to `news/alice` whose text is its intent id, unless `fields` says otherwise.
pub fn intent(name: &str, fields: Value) -> Value {
    let target = json!({ "provider": "news", "targetAccount": "alice", "operation": "post", "wait": "600s" });
    with(&with(&target, json!({ "publishIntentId": name, "payload": { "text": name } })), fields)
}

pub fn id(transaction: &Value) -> &str {
    text(&transaction["publishTransactionId"])
}

pub fn named(transaction: &Value) -> Value {
    json!({ "publishTransactionId": id(transaction) })
}

pub fn resolution(transaction: &Value, action: &str) -> Value {
    with(&named(transaction), json!({ "action": format!("ACTION_{action}"), "note": "x" }))
}

/// Its state and any reason, such as `DEFERRED NEEDS_APPROVAL`.
pub fn standing(transaction: &Value) -> String {
    let both = format!("{} {}", text(&transaction["state"]), text(&transaction["reason"]));
    both.replace("STATE_", "").replace("REASON_", "").replace(" UNSPECIFIED", "")
}

/// The status and the messages.
pub async fn answer(request: RequestBuilder) -> (u16, Vec<Value>) {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
    (status, body.lines().map(|line| serde_json::from_str(line).expect(line)).collect())
}

/// The messages, given that none is an error.
pub async fn messages(request: RequestBuilder) -> Vec<Value> {
    let (status, messages) = answer(request).await;
    assert!(status == 200 && messages.iter().all(|one| one.get("error").is_none()), "{messages:?}");
    messages
}

/// The status and the reason, such as `403 NOT_IN_ROLE`.
pub async fn refusal(request: RequestBuilder) -> String {
    let (status, messages) = answer(request).await;
    assert!(status != 200 && messages.len() == 1, "{messages:?}");
    format!("{status} {}", text(&messages[0]["error"]["reason"]))
}

impl Server {
    /// The empty caller sends no token.
    pub fn request(&self, caller: &str, method: &str, body: impl ToString) -> RequestBuilder {
        let request = http_client().post(self.http.clone() + &path_of(method)).body(body.to_string());
        if caller.is_empty() { request } else { request.bearer_auth(format!("long-token-of-the-{caller}")) }
    }

    pub async fn stream(&self, caller: &str, method: &str, body: impl ToString) -> Vec<Value> {
        messages(self.request(caller, method, body)).await
    }

    /// The last message.
    pub async fn call(&self, caller: &str, method: &str, body: impl ToString) -> Value {
        self.stream(caller, method, body).await.pop().unwrap()
    }

    pub async fn refusal(&self, caller: &str, method: &str, body: impl ToString) -> String {
        refusal(self.request(caller, method, body)).await
    }

    pub async fn error(&self, caller: &str, method: &str, body: impl ToString) -> Value {
        answer(self.request(caller, method, body)).await.1[0]["error"].take()
    }

    pub async fn post(&self, name: &str) -> Value {
        self.post_with(name, json!({})).await
    }

    pub async fn post_with(&self, name: &str, fields: Value) -> Value {
        self.post_as("newsroom", name, fields).await
    }

    pub async fn post_as(&self, caller: &str, name: &str, fields: Value) -> Value {
        self.call(caller, "Publish", intent(name, fields)).await["transaction"].take()
    }

    pub async fn post_image(&self, provider: &str, name: &str, content: &str) -> Value {
        let digest = self.call("newsroom", "UploadFile", content).await["digest"].take();
        let files = json!({ "file": { "digest": digest, "name": format!("{name}.png") } });
        self.post_with(
            name,
            json!({ "provider": provider, "operation": "image", "payload": {}, "files": files }),
        )
        .await
    }

    /// An amendment or a withdrawal.
    pub async fn change(&self, name: &str, fields: Value) -> Value {
        let request = with(&fields, json!({ "publishIntentId": name, "wait": "600s" }));
        self.call("newsroom", "Publish", request).await["transaction"].take()
    }

    /// The transaction as it is now.
    pub async fn current(&self, transaction: &Value) -> Value {
        self.call("oncall", "GetTransaction", named(transaction)).await["transaction"].take()
    }

    /// The transaction of one of `newsroom`'s intents.
    pub async fn step(&self, name: &str) -> Value {
        self.call("newsroom", "GetTransaction", json!({ "publishIntentId": name })).await["transaction"]
            .take()
    }

    /// Waits for a held or final state.
    pub async fn settled(&self, transaction: &Value) -> Value {
        self.call("oncall", "WatchTransaction", named(transaction)).await["transaction"].take()
    }

    pub async fn reaches(&self, transaction: &Value, wanted: &str) {
        until(wanted, async || standing(&self.current(transaction).await) == wanted).await;
    }

    /// The entries of its history that have these words.
    pub async fn entries(&self, transaction: &Value, words: &str) -> Vec<Value> {
        let history = self.call("oncall", "GetHistory", named(transaction)).await;
        items(&history["entries"])
            .iter()
            .filter(|entry| text(&entry["text"]).contains(words))
            .cloned()
            .collect()
    }

    /// The feed of outcomes from its start, until there are enough.
    pub async fn feed(&self, caller: &str, is_enough: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let request = self.request(caller, "WatchOutcomes", json!({ "fromStart": true }));
        let (mut response, mut unread, mut seen) = (request.send().await.unwrap(), Vec::new(), Vec::new());
        while !is_enough(&seen) {
            let Some(end) = unread.iter().position(|byte| *byte == b'\n') else {
                unread.extend(response.chunk().await.unwrap().expect("the feed goes on"));
                continue;
            };
            let message: Value = serde_json::from_slice(&Vec::from_iter(unread.drain(..=end))).unwrap();
            if message["transaction"].is_object() {
                seen.push(message);
            }
        }
        seen
    }
}
