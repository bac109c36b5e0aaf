//! Pausing and resuming an account, or all of a provider's.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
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
    let (provider, name) = (fields.get("provider"), fields.get("account"));
    let status = console.api.status(&session.caller, pb::GetStatusRequest {}).await?;
    let paused = status.accounts.iter().find(|account| {
        account.provider == provider && account.target_account == name && account.pause_time.is_some()
    });
    let version = status
        .accounts
        .iter()
        .find(|account| account.provider == provider)
        .map_or(0, |account| account.pause_version);
    // After a refusal the button does what it did before, even if someone has paused or resumed meanwhile.
    let deed = Some(fields.get("deed"))
        .filter(|deed| ["Pause", "Resume"].contains(deed))
        .unwrap_or(if paused.is_some() { "Resume" } else { "Pause" });
    Ok(html! {
        form.card.actions method="post" action="/pause" {
            h1 { (deed) " " (layout::account(provider, name)) }
            @match paused {
                Some(account) => p.text { "Paused by " (account.paused_by) " at " (words::moment(account.pause_time, console.api.engine.now())) ": " (account.pause_note) },
                None => p { "No more is sent or looked up. Intents are still accepted, and their deadlines stand still." },
            }
            (form::token(session))
            (form::hidden(&[("provider", provider), ("account", name), ("deed", deed), ("version", &version.to_string())]))
            p { label { input type="checkbox" name="all" checked[fields.has("all")]; " All accounts of " (layout::text(provider)) } }
            (form::note_and_button(fields, deed))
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
