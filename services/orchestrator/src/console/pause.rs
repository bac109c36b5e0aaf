//! Pausing and resuming an account, or all of a provider's.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use pubtx_engine::ALL_STORED;
use pubtx_proto as pb;
use tonic::Status;

use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, layout};
use pubtx_words as words;

const TITLE: &str = "Pause or resume";

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::still(TITLE, &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let (provider, name, now) = (fields.get("provider"), fields.get("account"), console.api.engine.now());
    let (pauses, version) = console.api.pauses_to_change(&session.caller, provider, name).await?;
    let pause = pauses.over(provider, name);
    let own = pause.filter(|pause| pause.target_account == name);
    // After a refusal the button does what it did before, even if someone has paused or resumed meanwhile.
    let deed = Some(fields.get("deed"))
        .filter(|deed| ["Pause", "Resume"].contains(deed))
        .unwrap_or(if own.is_some() { "Resume" } else { "Pause" });
    let row = |pause: &pb::AccountStatus| {
        [
            layout::account(provider, &pause.target_account),
            layout::text(&pause.paused_by),
            html! { (words::moment(pause.pause_time, now)) },
            layout::text(&pause.pause_note),
        ]
    };
    Ok(html! {
        form.card.actions method="post" action="/pause" {
            h1 { (deed) " " @if name.is_empty() { "all accounts of " (layout::text(provider)) } @else { (layout::account(provider, name)) } }
            @match own {
                Some(pause) => p.text { "Paused by " (pause.paused_by) " at " (words::moment(pause.pause_time, now)) ": " (pause.pause_note) },
                None => p { "While it is paused, no more is sent or looked up. Intents are still accepted, and their deadlines stand still." },
            }
            @if name == ALL_STORED {
                p.notice { "This is for the stored accounts only. The accounts in the config go on as they are, unless you tick the box." }
            } @else if pause.is_some() && own.is_none() {
                p.notice { "It is paused with all stored accounts, and goes on only when they do." }
            }
            (form::token(session))
            (form::hidden(&[("provider", provider), ("account", name), ("deed", deed), ("version", &version.to_string())]))
            @if !name.is_empty() {
                p { label { input type="checkbox" name="all" checked[fields.has("all")]; " All accounts of " (layout::text(provider)) } }
            }
            (form::note_and_button(fields, deed))
        }
        section #pauses .card {
            h2 { "Paused now at " (layout::text(provider)) }
            (layout::table(["Account", "By", "Since", "Note"], pauses.all.iter().map(row), "Nothing."))
        }
    })
}

pub(super) async fn submit(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let [provider, account, note] = ["provider", "account", "note"].map(|name| fields.get(name).to_owned());
    let target_account = if fields.has("all") { String::new() } else { account };
    let expected_version = fields.seen_version();
    let outcome = if fields.get("deed") == "Resume" {
        console
            .api
            .resume(
                &session.caller,
                pb::ResumeAccountsRequest { provider, target_account, note, expected_version },
            )
            .await
            .map(drop)
    } else {
        console
            .api
            .pause(
                &session.caller,
                pb::PauseAccountsRequest { provider, target_account, note, expected_version },
            )
            .await
            .map(drop)
    };
    match outcome {
        Ok(()) => Redirect::to("/#accounts").into_response(),
        Err(refusal) => layout::refused(
            TITLE,
            &session,
            &refusal,
            &fields,
            content(&console, &session, &fields).await.unwrap_or_default(),
        ),
    }
}
