//! A provider that injects faults and counts what it really created, and the [`suite`] that every
//! adapter must pass against it.
//!
//! | Route | Does |
//! |---|---|
//! | `POST /keyed/BOARD/posts` | stores a JSON object; honours `Idempotency-Key` |
//! | `POST /listed/BOARD/posts` | the same, and ignores the key |
//! | `POST /media/BOARD/posts` | as `keyed`, and a read shows the post's `url` |
//! | `POST /media/BOARD/images?name=` | keeps the body's `size` and `sha256`, on the board `BOARD/images` |
//! | `GET /STYLE/BOARD/posts?cursor=` | `{"items", "next"}`, newest first |
//! | `GET /STYLE/BOARD/posts/ID` | the post, with `id`, `author` and `state` added |
//! | `PATCH`, `DELETE /STYLE/BOARD/posts/ID` | overwrites its fields; sets its `state` to `deleted` |
//! | `GET /_mock/posts?board=` | what it really holds |
//! | `GET /_mock/requests?board=` | what it has received |
//! | `PUT /_mock/boards/BOARD` | sets a board's [`Script`] |
//! | `PUT /_mock/conditions` | sets the [`Conditions`] |
//! | `POST /_mock/reset` | forgets all but the conditions |
//!
//! The account `NAME` authenticates with `Authorization: Bearer secret-of-NAME`, or with that and `#ANYTHING`
//! for another of its secrets.
//!
//! A [`StandIn`] takes the place of all routes but those under `/_mock`.

mod control;
mod faults;
mod routes;
mod stand_in;
mod store;
pub mod suite;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::control::Controls;
pub use crate::faults::{Conditions, Fault, Script};
pub use crate::routes::hang_up;
use crate::stand_in::Stage;
pub use crate::stand_in::{Oracle, StandIn};
use crate::store::Store;
pub use crate::store::{Kind, Post, Received};

/// The profiles of the three styles.
pub const KEYED_PROFILE: &str = include_str!("../profiles/keyed.toml");
pub const LISTED_PROFILE: &str = include_str!("../profiles/listed.toml");
pub const MEDIA_PROFILE: &str = include_str!("../profiles/media.toml");

/// A stand-in keeps each body in memory.
const MAX_STAND_IN_BODY: usize = 256 << 20;

/// The secret that authenticates an account.
pub fn secret_of(account: &str) -> String {
    format!("secret-of-{account}")
}

/// Stops accepting connections when dropped.
pub struct MockProvider {
    address: SocketAddr,
    store: Arc<Mutex<Store>>,
    controls: Controls,
    server: JoinHandle<io::Result<()>>,
}

impl MockProvider {
    /// On a free loopback port.
    pub async fn start() -> io::Result<Self> {
        Self::start_on((Ipv4Addr::LOCALHOST, 0).into(), None).await
    }

    pub async fn standing_in(stand_in: StandIn) -> io::Result<Self> {
        Self::start_on((Ipv4Addr::LOCALHOST, 0).into(), Some(stand_in)).await
    }

    pub async fn start_on(address: SocketAddr, stand_in: Option<StandIn>) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let (address, store) = (listener.local_addr()?, Arc::<Mutex<Store>>::default());
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let stage = stand_in.map(|stand_in| {
            Arc::new(Stage { stand_in, store: store.clone(), held_back: Default::default() })
        });
        let provider = match stage.clone() {
            None => routes::router(store.clone()),
            Some(stage) => Router::new()
                .fallback(async move |method, uri, headers, body| {
                    stage.serve(method, uri, headers, body).await
                })
                .layer(DefaultBodyLimit::max(MAX_STAND_IN_BODY)),
        };
        let controls = Controls { store: store.clone(), stage };
        let server =
            tokio::spawn(axum::serve(listener, provider.merge(controls.clone().router())).into_future());
        Ok(Self { address, store, controls, server })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn script(&self, board: &str, script: Script) {
        self.store.lock().set_script(board, script);
    }

    pub fn set_conditions(&self, conditions: Conditions) {
        self.store.lock().conditions = conditions;
    }

    /// Everything that it holds, oldest first.
    pub fn posts(&self) -> Vec<Arc<Post>> {
        self.store.lock().posts.clone()
    }

    pub fn posts_on(&self, board: &str) -> Vec<Arc<Post>> {
        self.store.lock().posts.iter().filter(|post| post.board == board).cloned().collect()
    }

    /// Overwrites a field of a post, as a person at the provider would.
    pub fn edit(&self, board: &str, id: &str, field: &str, value: &str) {
        self.store.lock().edit(
            board,
            id,
            [(field.to_owned(), pubtx_contract::Json::String(value.to_owned()))].into_iter().collect(),
        );
    }

    /// Every request of one kind that reached it, in order.
    pub fn received(&self, kind: Kind) -> Vec<Received> {
        self.store.lock().received.iter().filter(|request| request.kind == kind).cloned().collect()
    }

    /// Forgets all but the conditions.
    pub fn reset(&self) {
        self.controls.reset();
    }
}

impl Drop for MockProvider {
    fn drop(&mut self) {
        self.server.abort();
    }
}
