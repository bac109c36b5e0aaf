//! What the provider really received and really holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pubtx_contract::{Json, Object};

use crate::{Conditions, Fault, Script};

const PAGE_SIZE: usize = 50;

#[derive(Debug)]
pub struct Post {
    pub id: usize,
    pub board: String,
    /// As a read shows it.
    pub json: String,
    pub stored_at: Instant,
}

impl Post {
    /// A top-level text or number.
    pub fn field(&self, name: &str) -> Option<String> {
        Json::parse(&self.json).ok()?.at(&format!("/{name}"))?.scalar().map(str::to_owned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Create,
    Read,
    Lookup,
    /// An amendment or a withdrawal.
    Change,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub kind: Kind,
    pub board: String,
    pub at: Instant,
    /// Of a create's key and body, or of a read's address.
    pub fingerprint: u64,
    pub fault: Fault,
}

/// A post that has no id yet.
pub(crate) struct Draft {
    pub board: String,
    pub fields: Object,
    /// Where its own address starts, if it is to show one.
    pub list_url: Option<String>,
}

/// What a key was first used for.
pub(crate) struct KeyUse {
    pub fingerprint: u64,
    /// `None` while that request is still running.
    pub post: Option<Arc<Post>>,
}

#[derive(Default)]
pub(crate) struct Store {
    pub conditions: Conditions,
    pub posts: Vec<Arc<Post>>,
    pub received: Vec<Received>,
    /// By account and key.
    pub keys: HashMap<(String, String), KeyUse>,
    scripts: HashMap<String, Script>,
    repeats: HashMap<u64, u64>,
    /// How many posts were forgotten. Their ids are not used again, since a ledger remembers them.
    forgotten: usize,
}

impl Store {
    pub fn reset(&mut self) {
        let forgotten = self.forgotten + self.posts.len();
        *self = Self { conditions: self.conditions, forgotten, ..Self::default() };
    }

    pub fn set_script(&mut self, board: &str, script: Script) {
        self.scripts.insert(board.to_owned(), script);
    }

    /// Records a request, and says what befalls it.
    pub fn receive(&mut self, kind: Kind, board: &str, fingerprint: u64) -> Fault {
        let repeat = *self.repeats.entry(fingerprint).and_modify(|count| *count += 1).or_insert(1);
        let owner = if self.scripts.contains_key(board) { board } else { "*" };
        let scripted = self.scripts.get_mut(owner).and_then(|script| {
            let next = match kind {
                Kind::Create => script.creates.pop_front(),
                Kind::Read => script.reads.pop_front(),
                Kind::Lookup => script.lookups.pop_front(),
                Kind::Change => script.changes.pop_front(),
            };
            if next.is_some() || repeat > 1 || matches!(kind, Kind::Read | Kind::Lookup) {
                return next;
            }
            let turn = script.first_tries.pop_front()?;
            script.first_tries.push_back(turn.clone());
            Some(turn)
        });
        let fault = match scripted {
            Some(fault) => fault,
            None if self.conditions.down => Fault::status(503),
            None if self.conditions.fault_rate > 0.0 => self.conditions.draw(fingerprint, repeat),
            None => Fault::None,
        };
        self.received.push(Received {
            kind,
            board: board.to_owned(),
            at: Instant::now(),
            fingerprint,
            fault: fault.clone(),
        });
        fault
    }

    pub fn add(&mut self, Draft { board, mut fields, list_url }: Draft) -> Arc<Post> {
        let id = self.forgotten + self.posts.len() + 1;
        fields.insert("id".into(), Json::Number(id.to_string()));
        fields.extend(list_url.map(|url| ("url".to_owned(), Json::String(format!("{url}/{id}")))));
        let post =
            Arc::new(Post { id, board, json: Json::Object(fields).canonical(), stored_at: Instant::now() });
        self.posts.push(post.clone());
        post
    }

    pub fn get(&self, board: &str, id: &str) -> Option<&Arc<Post>> {
        self.posts
            .get(id.parse::<usize>().ok()?.checked_sub(self.forgotten + 1)?)
            .filter(|post| post.board == board)
    }

    /// Overwrites these fields of a post.
    pub fn edit(&mut self, board: &str, id: &str, changes: Object) -> Option<Arc<Post>> {
        let before = self.get(board, id)?;
        let Ok(Json::Object(mut fields)) = Json::parse(&before.json) else { return None };
        fields.extend(changes);
        let after =
            Arc::new(Post { json: Json::Object(fields).canonical(), board: board.to_owned(), ..**before });
        *self.posts.get_mut(after.id - self.forgotten - 1)? = after.clone();
        Some(after)
    }

    pub fn page(&self, board: &str, cursor: Option<usize>) -> String {
        let (lag, end) = (
            Duration::from_millis(self.conditions.lag_ms),
            cursor.unwrap_or(usize::MAX).saturating_sub(self.forgotten + 1),
        );
        let older = self.posts[..end.min(self.posts.len())].iter().rev();
        let mut listed = older.filter(|post| post.board == board && post.stored_at.elapsed() >= lag);
        let page: Vec<_> = listed.by_ref().take(PAGE_SIZE).collect();
        let next = listed.next().and(page.last()).map_or("null".into(), |last| format!("\"{}\"", last.id));
        format!(
            r#"{{"items":[{}],"next":{next}}}"#,
            page.iter().map(|post| &*post.json).collect::<Vec<_>>().join(",")
        )
    }
}
