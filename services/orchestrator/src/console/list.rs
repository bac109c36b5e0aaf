//! The filtered list, and the filter that bulk actions and audits share with it.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_contract::Time;
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout};
use crate::api::wire;
use pubtx_words as words;

pub(super) const FILTERS: [&str; 12] = [
    "phase", "state", "reason", "provider", "account", "caller", "intent", "resource", "trace", "label",
    "since", "until",
];
/// These filters take several values.
const REPEATABLE: [&str; 4] = ["phase", "state", "reason", "label"];
/// A count costs as much as a list of that length.
const MAX_COUNTED: usize = 1000;

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    let form = filter_form(&console, &session, &fields);
    match results(&console, &session, &fields).await {
        Ok(results) => layout::live("Transactions", &session, Ok(html! { (form) (results) })),
        Err(refusal) => layout::refused("Transactions", &session, &refusal, &fields, form),
    }
}

fn choice<T: Into<i32>>(
    fields: &Fields,
    name: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Vec<i32>, Status> {
    let unknown = || Status::invalid_argument(format!("the {name} is not one of the choices"));
    fields.all(name).map(|value| parse(value).map(T::into).ok_or_else(unknown)).collect()
}

/// The start and the end of the times that a field covers.
fn period(fields: &Fields, name: &str, now: Time) -> Result<Option<(Time, Time)>, Status> {
    let unreadable = || {
        Status::invalid_argument(format!("write {name:?} like 2030-01-31, 2030-01-31 14:00 or 2h, in UTC"))
    };
    fields.all(name).next().map(|text| words::period(text, now).ok_or_else(unreadable)).transpose()
}

/// An age counts back from `now`.
pub(super) fn filter(fields: &Fields, now: Time) -> Result<pb::TransactionFilter, Status> {
    // An account is shown as provider/account, so that is how people type it.
    let (provider, account) =
        fields.get("account").split_once('/').unwrap_or((fields.get("provider"), fields.get("account")));
    if fields.has("provider") && provider != fields.get("provider") {
        return Err(Status::invalid_argument(
            "the account is of another provider than the one that is chosen",
        ));
    }
    let label = |label: &str| label.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let labels = fields
        .all("label")
        .map(|text| label(text).ok_or_else(|| Status::invalid_argument("write the label as name=value")));
    let start = period(fields, "since", now)?.map(|(start, _)| start);
    let end = period(fields, "until", now)?.map(|(_, end)| end);
    if start.zip(end).is_some_and(|(start, end)| start >= end) {
        return Err(Status::invalid_argument("\"since\" has to be before \"until\""));
    }
    Ok(pb::TransactionFilter {
        phases: choice(fields, "phase", pb::Phase::from_name)?,
        states: choice(fields, "state", pb::State::from_name)?,
        reasons: choice(fields, "reason", pb::Reason::from_name)?,
        provider: provider.trim().to_owned(),
        target_account: account.trim().to_owned(),
        caller: fields.get("caller").to_owned(),
        publish_intent_id: fields.get("intent").to_owned(),
        provider_resource_id: fields.get("resource").to_owned(),
        trace_id: fields.get("trace").to_owned(),
        labels: labels.collect::<Result<_, _>>()?,
        create_start_time: start.map(wire::timestamp),
        create_end_time: end.map(wire::timestamp),
    })
}

/// Each value that counts, or else one that is empty. The form shows them all, so that it agrees with the rows.
fn values<'a>(fields: &'a Fields, name: &'a str) -> Vec<&'a str> {
    if fields.has(name) && REPEATABLE.contains(&name) {
        fields.all(name).collect()
    } else {
        vec![fields.get(name)]
    }
}

fn menu<'a>(fields: &Fields, name: &str, options: impl Iterator<Item = &'a str>) -> Markup {
    let options = Vec::from_iter(options);
    html! {
        @for value in values(fields, name) {
            label { (name) select name=(name) {
                option value="" { "any" }
                @if !value.is_empty() && !options.contains(&value) { option selected { (value) } }
                @for option in &options { option selected[*option == value] { (option) } }
            } }
        }
    }
}

pub(super) fn provider_menu(console: &Console, session: &Session, fields: &Fields) -> Markup {
    menu(
        fields,
        "provider",
        console
            .api
            .config()
            .providers
            .keys()
            .map(String::as_str)
            .filter(|name| session.caller.oversees(name)),
    )
}

pub(super) fn field(fields: &Fields, name: &str, example: &str) -> Markup {
    html! { @for value in values(fields, name) { label { (name) input name=(name) value=(value) placeholder=(example) size="11"; } } }
}

fn filter_form(console: &Console, session: &Session, fields: &Fields) -> Markup {
    html! {
        form #filter .card.filters action="/transactions" autocomplete="off" {
            (menu(fields, "phase", pb::Phase::all().map(pb::Phase::name)))
            (menu(fields, "state", pb::State::all().map(pb::State::name)))
            (menu(fields, "reason", pb::Reason::all().map(pb::Reason::name)))
            (provider_menu(console, session, fields))
            @for name in ["account", "caller", "intent", "resource", "trace"] { (field(fields, name, "")) }
            (field(fields, "label", "name=value"))
            (field(fields, "since", "2h, or a date"))
            (field(fields, "until", "YYYY-MM-DD"))
            button { "Filter" }
        }
    }
}

/// One page of a list.
pub(super) struct Matches {
    pub page: pb::ListTransactionsResponse,
    /// Over all pages, up to one more than [`MAX_COUNTED`].
    count: usize,
}

impl Matches {
    pub async fn of(
        console: &Console,
        session: &Session,
        filter: pb::TransactionFilter,
        page_token: &str,
    ) -> Result<Self, Status> {
        let request = pb::ListTransactionsRequest {
            page_token: page_token.to_owned(),
            filter: Some(filter.clone()),
            ..Default::default()
        };
        let page = console.api.list(&session.caller, request).await?;
        let count = if page_token.is_empty() && page.next_page_token.is_empty() {
            page.transactions.len()
        } else {
            console.api.count(&session.caller, filter, MAX_COUNTED + 1).await?
        };
        Ok(Self { page, count })
    }

    /// `pairs` is the query that gives this list.
    pub fn draw(&self, pairs: &[(&str, &str)], now: Time) -> Markup {
        let Self { page, count } = self;
        html! {
            @if *count > 0 {
                p.count.small {
                    @if *count > MAX_COUNTED { "Over " (MAX_COUNTED) } @else { (count) } " in all"
                    @if *count > page.transactions.len() { ", " (page.transactions.len()) " on this page" }
                }
            }
            (layout::transactions(&page.transactions, now))
            @if !page.unreadable_transaction_ids.is_empty() {
                p.problem { "Left out, since their rows in the ledger are damaged: " (page.unreadable_transaction_ids.join(", ")) }
            }
            (layout::next_page("/transactions", pairs, &page.next_page_token, "Older"))
        }
    }
}

async fn results(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    // A page's token is tied to its filter, so later pages keep the first one's moment.
    let now = console.api.engine.now();
    let began = fields.get("began").parse().map_or(now, Time::from_millis);
    let matches = Matches::of(console, session, filter(fields, began)?, fields.get("page")).await?;
    let pairs = fields.among(&FILTERS);
    let began = if fields.has("since") || fields.has("until") {
        began.as_millis().to_string()
    } else {
        String::new()
    };
    let has_holds = matches.page.transactions.iter().any(|one| one.phase() == pb::Phase::Held);
    Ok(html! {
        section #results .card {
            @if has_holds && !session.caller.role.is_read_only { p { a href=(layout::link("/bulk", &pairs)) { "Resolve all held ones that match" } } }
            (matches.draw(&[&pairs[..], &[("began", &began)]].concat(), now))
        }
    })
}
