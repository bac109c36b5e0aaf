//! A provider's stored accounts, a page at a time. It opens on those whose users have to reconnect.

use axum::extract::{Query, State};
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use pubtx_proto::account::Health;
use serde::Deserialize;
use tonic::Status;

use super::session::Session;
use super::{Console, Shared, layout};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    provider: String,
    /// "all", or else only those that need a credential.
    show: String,
    /// One account, whatever its health.
    name: String,
    page: String,
}

pub(super) async fn show(State(console): Shared, session: Session, Query(asked): Query<Asked>) -> Response {
    layout::live("Accounts", &session, content(&console, &session, asked).await)
}

async fn content(console: &Console, session: &Session, asked: Asked) -> Result<Markup, Status> {
    let (api, is_all) = (&console.api, asked.show == "all");
    let mut providers = api.status(&session.caller, pb::GetStatusRequest {}).await?.accounts;
    providers.retain(|all| all.stored_count > 0);
    let neediest =
        providers.iter().rev().max_by_key(|all| all.needs_credential_count).map(|all| all.provider.clone());
    let Some(provider) = Some(asked.provider).filter(|name| !name.is_empty()).or(neediest) else {
        return Ok(
            html! { section #none .card { h2 { "Stored accounts" } p { "None. Those of the config are on the overview." } } },
        );
    };
    let page = match asked.name.trim().trim_start_matches(&format!("{provider}/")) {
        "" => {
            let health = if is_all { Health::Unspecified } else { Health::NeedsCredential }.into();
            let request = pb::ListAccountsRequest {
                provider: provider.clone(),
                health,
                page_size: 0,
                page_token: asked.page,
            };
            api.list_accounts(&session.caller, request).await?
        }
        name => {
            let request =
                pb::GetAccountRequest { provider: provider.clone(), target_account: name.to_owned() };
            let accounts = api.get_account(&session.caller, request).await?.account.into_iter().collect();
            pb::ListAccountsResponse { accounts, next_page_token: String::new() }
        }
    };
    Ok(html! {
        form #filter .card.filters action="/accounts" {
            label { "provider" select name="provider" {
                @for all in &providers {
                    option value=(all.provider) selected[all.provider == provider] {
                        (all.provider) ": " (all.needs_credential_count) " of " (all.stored_count) " to reconnect"
                    }
                }
            } }
            label { "show" select name="show" { option value="" { "to reconnect" } option value="all" selected[is_all] { "all" } } }
            label { "name" input name="name" value=(asked.name) size="14"; }
            button { "Filter" }
        }
        section #results .card {
            (layout::table(["Account", "Health", "Id", "Server", "Changed", ""], page.accounts.iter().map(|account| row(session, account)), "None."))
            (layout::next_page("/accounts", &[("provider", &provider), ("show", &asked.show)], &page.next_page_token, "Next"))
        }
    })
}

fn row(session: &Session, account: &pb::Account) -> [Markup; 6] {
    let pairs = [("provider", &*account.provider), ("account", &account.target_account)];
    let tone = if account.health() == Health::Ok { "verified" } else { "held" };
    [
        html! { a.text href=(layout::link("/transactions", &pairs)) { (account.target_account) } },
        html! { span.badge.(tone) { (account.health().name()) } " " (layout::text(&account.explanation)) },
        layout::text(&account.id),
        layout::text(&account.base_url),
        html! { span.small { (layout::time(account.update_time)) } },
        html! { @if session.caller.may_act_at(&account.provider) { a href=(layout::link("/pause", &pairs)) { "Pause or resume" } } },
    ]
}
