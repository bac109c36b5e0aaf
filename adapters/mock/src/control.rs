//! The routes under `/_mock`, by which a test sets faults and sees what happened.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::routes::json;
use crate::stand_in::Stage;
use crate::store::Store;
use crate::{Conditions, Fault, Kind, Script};

#[derive(Clone)]
pub(crate) struct Controls {
    pub store: Arc<Mutex<Store>>,
    pub stage: Option<Arc<Stage>>,
}

#[derive(Deserialize)]
struct Which {
    board: Option<String>,
}

impl Which {
    fn takes(&self, board: &str) -> bool {
        self.board.as_ref().is_none_or(|asked| asked == board)
    }
}

impl Controls {
    pub fn router(self) -> Router {
        Router::new()
            .route("/_mock/posts", get(holdings))
            .route("/_mock/requests", get(requests))
            .route("/_mock/boards/{*board}", put(set_script))
            .route("/_mock/conditions", put(set_conditions))
            .route("/_mock/land", post(land))
            .route("/_mock/reset", post(async |State(controls): State<Self>| controls.reset()))
            .with_state(self)
    }

    fn player(&self) -> Option<&Mutex<pubtx_http::play::Player>> {
        self.stage.as_ref()?.stand_in.player()
    }

    pub fn reset(&self) {
        self.store.lock().reset();
        if let Some(player) = self.player() {
            player.lock().reset();
        }
        if let Some(stage) = &self.stage
            && let Ok(mut writes) = stage.held_back.try_lock()
        {
            writes.clear();
        }
    }
}

async fn holdings(State(controls): State<Controls>, Query(which): Query<Which>) -> Response {
    let mut posts = Vec::new();
    if let Some(player) = controls.player() {
        posts.extend(
            player
                .lock()
                .holdings()
                .filter(|(board, _)| which.takes(board))
                .map(|(_, post)| post.canonical()),
        );
    }
    let store = controls.store.lock();
    posts.extend(store.posts.iter().filter(|post| which.takes(&post.board)).map(|post| post.json.clone()));
    let creates = store
        .received
        .iter()
        .filter(|request| request.kind == Kind::Create && which.takes(&request.board))
        .count();
    json(200, format!(r#"{{"creates_received":{creates},"posts":[{}]}}"#, posts.join(",")))
}

async fn requests(State(controls): State<Controls>, Query(which): Query<Which>) -> Response {
    let store = controls.store.lock();
    let asked = store.received.iter().filter(|request| which.takes(&request.board));
    let each = asked.map(|request| serde_json::json!({ "kind": request.kind, "board": request.board, "faulted": request.fault != Fault::None }));
    json(200, serde_json::json!({ "requests": Vec::from_iter(each) }).to_string())
}

async fn set_script(State(controls): State<Controls>, Path(board): Path<String>, body: String) -> Response {
    // A test whose faults never come would pass.
    if let Some(player) = controls
        .player()
        .map(Mutex::lock)
        .filter(|player| board != "*" && !player.operations().contains(&&*board))
    {
        return (
            StatusCode::BAD_REQUEST,
            format!("a board is * or one of {}", player.operations().join(", ")),
        )
            .into_response();
    }
    parsed(&body, |script: Script| controls.store.lock().set_script(&board, script))
}

async fn land(State(controls): State<Controls>) {
    if let Some(stage) = controls.stage {
        stage.land(|_| true).await;
    }
}

async fn set_conditions(State(controls): State<Controls>, body: String) -> Response {
    parsed(&body, |conditions: Conditions| controls.store.lock().conditions = conditions)
}

/// Takes JSON under any content type, as `curl -d` sends it.
fn parsed<T: serde::de::DeserializeOwned>(body: &str, apply: impl FnOnce(T)) -> Response {
    match serde_json::from_str(body).map(apply) {
        Ok(()) => StatusCode::NO_CONTENT.into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}
