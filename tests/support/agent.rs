//! A host of `pubtx mcp`. tests/archive drives that with the official SDK, and a full schema validator.

use serde_json::{Value, json};

use super::desk::{Desk, board_profile};
use super::json::{items, text, with};
use super::{Process, assert_has, until};

const REPLY: &str = r#"
[operations.reply]
description = "Answers in a topic"
example = { params = { forum = "general", topic = "1" }, payload = '{"text": "$TEXT"}' }
create = { method = "POST", path = "/media/BOARD/posts?forum={params.forum}&topic={params.topic}", timeout = "60s", id = "/id" }
read_back = { path = "/media/BOARD/posts/{id}", account = "/author", compare = [{ sent = "/text", read = "/text" }] }
"#;
pub const OWN_TOOLS: [&str; 3] = ["pubtx_status", "pubtx_amend", "pubtx_withdraw"];

/// Its providers have the operation `reply` too, and `newsroom` has only `news/alice`.
pub async fn desk_with_replies(settings: &str) -> Desk {
    let mut desk = Desk::unstarted().await;
    for board in ["news", "blog"] {
        desk.site.write(&format!("{board}.toml"), board_profile(board) + &REPLY.replace("BOARD", board));
    }
    desk.site.set("callers.newsroom.accounts = ['news/alice']");
    desk.restart(settings).await;
    desk
}

/// Such as `recorded published`.
pub fn told(answer: &Value) -> String {
    let recorded = if answer["recorded"].as_bool().unwrap() { "recorded" } else { "unrecorded" };
    format!("{recorded} {}", text(&answer["outcome"]))
}

#[track_caller]
pub fn assert_refused(answer: &Value, words: &str) {
    assert_eq!(told(answer), "unrecorded refused", "{answer}");
    assert_has(text(&answer["summary"]), words);
}

pub struct Agent {
    process: Process,
    requests: u64,
}

impl Agent {
    /// As `newsroom`.
    pub async fn connect(desk: &Desk, flags: &[&str]) -> Self {
        let process = Process::start(desk.command_as("newsroom", &[&["mcp"], flags].concat()));
        let (mut agent, host) = (Self { process, requests: 0 }, json!({ "name": "test", "version": "1" }));
        agent
            .ask(
                "initialize",
                json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": host }),
            )
            .await;
        agent.process.tell(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        agent
    }

    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        let id = self.requests;
        self.process.tell(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        let mut answer =
            self.process.await_line(|line| line.parse::<Value>().ok().filter(|one| one["id"] == id)).await;
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].take()
    }

    pub async fn tools(&mut self) -> Vec<Value> {
        items(&self.ask("tools/list", json!({})).await["tools"]).to_vec()
    }

    /// The structured result, with its `text`. As it is told, it repeats a call that is still working.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = Value::Null;
        until("the call is at rest", async || {
            result = self.ask("tools/call", json!({ "name": tool, "arguments": arguments })).await;
            told(&result["structuredContent"]) != "recorded working"
        })
        .await;
        let (answer, [content]) = (&result["structuredContent"], items(&result["content"])) else {
            panic!("{result} has not one content");
        };
        assert_eq!(result["isError"] == true, answer["outcome"] == "refused");
        for part in ["summary", "next_step"] {
            assert_has(text(&content["text"]), text(&answer[part]));
        }
        with(answer, json!({ "text": content["text"] }))
    }

    pub async fn post(&mut self, text: &str) -> Value {
        self.call("news_post", json!({ "payload": { "text": text } })).await
    }

    pub async fn reply(&mut self, text: &str, topic: Value) -> Value {
        let params = json!({ "forum": "general", "topic": topic });
        self.call("news_reply", json!({ "params": params, "payload": { "text": text } })).await
    }
}
