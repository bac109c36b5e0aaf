//! A provider's stored accounts, a page at a time. It opens on those whose users have to reconnect.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use pubtx_proto::account::Health;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout};

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::live("Accounts", &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let api = &console.api;
    // An account is shown as provider/account, so that is how people type it.
    let (asked, name) =
        fields.get("name").split_once('/').unwrap_or((fields.get("provider"), fields.get("name")));
    // A name is looked for whatever its health.
    let is_all = fields.get("show") == "all" || !name.is_empty();
    let mut providers = api.status(&session.caller, pb::GetStatusRequest {}).await?.accounts;
    providers.retain(|all| all.stored_count > 0);
    let neediest =
        providers.iter().rev().max_by_key(|all| all.needs_credential_count).map(|all| &*all.provider);
    let Some(provider) = Some(asked).filter(|name| !name.is_empty()).or(neediest) else {
        return Ok(
            html! { section #none .card { h2 { "Stored accounts" } p { "None. Those of the config are on the overview." } } },
        );
    };
    let request = pb::ListAccountsRequest {
        provider: provider.to_owned(),
        health: if is_all { Health::Unspecified } else { Health::NeedsCredential }.into(),
        page_size: 0,
        page_token: fields.get("page").to_owned(),
    };
    let page = api.find_accounts(&session.caller, request, name).await?;
    let pauses = api.pauses(&session.caller).await?;
    let rows = page.accounts.iter().map(|one| row(session, one, pauses.over(provider, &one.target_account)));
    let if_empty =
        if name.is_empty() { "None." } else { "No stored account of this provider has that in its name." };
    Ok(html! {
        form #filter .card.filters action="/accounts" autocomplete="off" {
            label { "provider" select name="provider" {
                @if providers.iter().all(|all| all.provider != provider) { option selected { (provider) } }
                @for all in &providers {
                    option value=(all.provider) selected[all.provider == provider] {
                        (all.provider) ": " (all.needs_credential_count) " of " (all.stored_count) " to reconnect"
                    }
                }
            } }
            label { "show" select name="show" { option value="" { "to reconnect" } option value="all" selected[is_all] { "all" } } }
            label { "part of the name" input name="name" value=(name) size="14"; }
            button { "Filter" }
        }
        section #results .card {
            (layout::table(["Account", "Health", "Id", "Server", "Changed", ""], rows, if_empty))
            (layout::next_page("/accounts", &[("provider", provider), ("show", fields.get("show")), ("name", name)], &page.next_page_token, "Next"))
        }
    })
}

fn row(session: &Session, account: &pb::Account, pause: Option<&pb::AccountStatus>) -> [Markup; 6] {
    let pairs = [("provider", &*account.provider), ("account", &account.target_account)];
    let tone = if account.health() == Health::Ok { "verified" } else { "held" };
    [
        html! { a.text href=(layout::link("/transactions", &pairs)) { (account.target_account) } },
        html! {
            span.badge.(tone) { (account.health().name()) } " " (layout::text(&account.explanation))
            @if let Some(pause) = pause { " " (layout::pause(pause)) }
        },
        layout::text(&account.id),
        layout::text(&account.base_url),
        html! { span.small { (layout::time(account.update_time)) } },
        html! { @if session.caller.may_act_at(&account.provider) { a href=(layout::link("/pause", &pairs)) { "Pause or resume" } } },
    ]
}
