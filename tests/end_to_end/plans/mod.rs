//! After `pubtx apply`, what will go out is what the file says, or it has failed and said why.

mod assets;
mod calls;
mod published;
mod rows;
mod sheets;
mod steps;
mod workbook;

use crate::support::desk::Desk;
use crate::support::json::{named, standing, text};

const LATER: &str = "2098-01-01T09:00:00Z";
const MUCH_LATER: &str = "2099-01-01T09:00:00Z";
const LONG_AGO: &str = "2001-01-01T09:00:00Z";
const APPROVAL: &str = "providers.news.approval = true";
const TARGET: &str = "--to news/alice --operation post";
const THREAD: &str = r#"
name = "launch"
steps.post = { to = "news/alice", operation = "post", payload.text = "TEXT", at = "WHEN" }
steps.link = { to = "blog/alice", operation = "post", payload.text = "See ${post.url}" }
"#;

fn thread(text: &str, when: &str) -> String {
    THREAD.replace("TEXT", text).replace("WHEN", when)
}

/// ` | ` parts the rows, and LATER, MUCH_LATER and LONG_AGO stand for those times.
fn sheet(rows: &str) -> String {
    let rows = rows.replace(" | ", "\n").replace("MUCH_LATER", MUCH_LATER).replace("LATER", LATER);
    format!("intent,payload.text,at\n{}", rows.replace("LONG_AGO", LONG_AGO))
}

impl Desk {
    async fn apply(&self, words: &str, code: i32) -> String {
        self.cli("newsroom", &format!("apply {words}"), code).await
    }

    async fn apply_rows(&self, rows: &str, flags: &str, code: i32) -> String {
        self.site.write("rows.csv", sheet(rows));
        self.apply(&format!("rows.csv {TARGET} {flags}"), code).await
    }

    async fn apply_steps(&self, steps: &str, flags: &str, code: i32) -> String {
        self.site.write("steps.toml", steps);
        self.apply(&format!("steps.toml {flags}"), code).await
    }

    async fn standing_of(&self, name: &str) -> String {
        standing(&self.step(name).await)
    }

    async fn is_cancelled(&self, name: &str) -> bool {
        self.step(name).await["state"] == "STATE_CANCELLED"
    }

    async fn time_of(&self, name: &str) -> String {
        text(&self.step(name).await["sendAfterTime"]).into()
    }

    async fn send_now(&self, name: &str) {
        let moved = self.call("newsroom", "MoveTransaction", named(&self.step(name).await)).await;
        self.settled(&moved["transaction"]).await;
    }

    fn first_url(&self) -> String {
        text(&self.posts("news")[0]["url"]).into()
    }
}
