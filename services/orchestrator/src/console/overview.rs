//! The first page: how things stand, and why what is held is held.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_contract::Span;
use pubtx_engine::ALL_STORED;
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::layout::{self, link};
use super::session::Session;
use super::{Console, Shared, chart};
use crate::api::errors::unavailable;
use pubtx_words as words;

const OLDEST_SHOWN: i32 = 8;

pub(super) async fn show(State(console): Shared, session: Session, asked: Fields) -> Response {
    layout::live("Overview", &session, content(&console, &session, asked.has("day")).await)
}

async fn content(console: &Console, session: &Session, is_day: bool) -> Result<Markup, Status> {
    let (api, now) = (&console.api, console.api.engine.now());
    let status = api.status(&session.caller, pb::GetStatusRequest {}).await?;
    let bar = Span::minutes(if is_day { 48 } else { 1 });
    let start = chart::start(now, bar);
    let minutes = api.ledger.outcomes_per_minute(start).await.map_err(unavailable)?;
    let filter = Some(pb::TransactionFilter { phases: vec![pb::Phase::Held.into()], ..Default::default() });
    let oldest = pb::ListTransactionsRequest {
        page_size: OLDEST_SHOWN,
        filter,
        oldest_first: true,
        ..Default::default()
    };
    let oldest = api.list(&session.caller, oldest).await?.transactions;
    let total = |is_counted: &dyn Fn(&pb::TransactionCount) -> bool| -> i64 {
        status.counts.iter().filter(|count| is_counted(count)).map(|count| count.count).sum()
    };
    let tiles = [
        ("active", "phase=ACTIVE", total(&|count| count.phase() == pb::Phase::Active)),
        ("held", "phase=HELD", total(&|count| count.phase() == pb::Phase::Held)),
        ("verified", "state=VERIFIED", total(&|count| count.state() == pb::State::Verified)),
        ("failed", "state=FAILED", total(&|count| count.state() == pb::State::Failed)),
    ];
    let notices: Vec<_> =
        words::restore_notice(&status).into_iter().chain(words::config_notices(&status)).collect();
    Ok(html! {
        @if !notices.is_empty() { div #notices { @for notice in notices { p.problem { (notice) } } } }
        section #tiles .tiles { @for (name, query, count) in tiles { a.card.tile.(name) href={ "/transactions?" (query) } { strong { (count) } (name) } } }
        section #holds .card { h2 { "Held" } (holds(&status, session)) }
        // Its counts are not kept by provider.
        @if session.caller.role.providers.is_none() {
            section #chart .card {
                h2 {
                    @if is_day { "Outcomes in the last day (UTC) " a href="/" { "half hour" } }
                    @else { "Outcomes per minute (UTC) " a href="/?day=1" { "last day" } }
                }
                (chart::draw(&minutes, start, bar))
            }
        }
        section #accounts .card { h2 { "Accounts" } (accounts(&status, session)) }
        @if !oldest.is_empty() { section #oldest .card { h2 { "Oldest holds" } (layout::transactions(&oldest, now)) } }
    })
}

fn holds(status: &pb::GetStatusResponse, session: &Session) -> Markup {
    let row = |count: &pb::TransactionCount| {
        let filter = [
            ("provider", &*count.provider),
            ("account", &count.target_account),
            ("state", count.state().name()),
            ("reason", count.reason().label()),
        ];
        let step = match count.reason() {
            pb::Reason::NeedsApproval => html! { a href="/approvals" { "Review" } },
            _ if session.caller.may_act_at(&count.provider) => {
                html! { a href=(link("/bulk", &filter)) { "Resolve these" } }
            }
            _ => html! {},
        };
        [
            layout::account(&count.provider, &count.target_account),
            layout::standing(count.state(), count.reason()),
            html! { a href=(link("/transactions", &filter)) { (count.count) } },
            step,
        ]
    };
    let held = status.counts.iter().filter(|count| count.phase() == pb::Phase::Held);
    layout::table(["Account", "State", "Count", ""], held.map(row), "Nothing is held.")
}

fn accounts(status: &pb::GetStatusResponse, session: &Session) -> Markup {
    let row = |(account, counts): (&pb::AccountStatus, [i64; 3])| {
        let (pairs, flow) = (
            [("provider", &*account.provider), ("account", &account.target_account)],
            words::flow(account, counts),
        );
        let page = if account.target_account == ALL_STORED { "/accounts" } else { "/transactions" };
        // One stored account has no counts of its own, and zeros would say that it holds nothing.
        let [active, held, ended] = counts.map(|count| html! { @if !account.stored { (count) } });
        [
            html! { a href=(link(page, &pairs)) { (layout::account(&account.provider, &account.target_account)) } },
            html! { span.text.(if counts[1] == 0 && words::obstacle(account).is_none() { "" } else { "badge held" }) { (flow) } },
            layout::text(&account.owner),
            active,
            held,
            ended,
            html! {
                @if session.caller.may_act_at(&account.provider) {
                    a href=(link("/pause", &pairs)) { @if account.pause_time.is_some() { "Resume" } @else { "Pause" } }
                }
            },
        ]
    };
    // A provider that has never had a stored account needs no row for them.
    let is_in_use = |(account, counts): &(&pb::AccountStatus, [i64; 3])| {
        account.target_account != ALL_STORED
            || account.stored_count > 0
            || account.pause_time.is_some()
            || *counts != [0; 3]
    };
    layout::table(
        ["Account", "Flow", "Owner", "Active", "Held", "Final", ""],
        words::accounts_with_counts(status).filter(is_in_use).map(row),
        "None.",
    )
}
