//! The filtered list, and the filter that bulk actions and audits share with it.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_contract::Span;
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout};
use crate::api::wire;

pub(super) const FILTERS: [&str; 11] = [
    "phase", "state", "reason", "provider", "account", "caller", "intent", "resource", "trace", "label",
    "since",
];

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

pub(super) fn filter(console: &Console, fields: &Fields) -> Result<pb::TransactionFilter, Status> {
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
    let age = fields.all("since").next().map(str::parse::<Span>).transpose();
    let age = age.map_err(|_| Status::invalid_argument("write how far back to go like 2h or 7d"))?;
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
        create_start_time: age.map(|age| wire::timestamp(console.api.engine.now() - age)),
        create_end_time: None,
    })
}

pub(super) fn menu<'a>(fields: &Fields, name: &str, options: impl Iterator<Item = &'a str>) -> Markup {
    html! {
        label { (name) select name=(name) {
            option value="" { "any" }
            @for option in options { option selected[option.eq_ignore_ascii_case(fields.get(name))] { (option) } }
        } }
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
    html! { label { (name) input name=(name) value=(fields.get(name)) placeholder=(example) size="11"; } }
}

fn filter_form(console: &Console, session: &Session, fields: &Fields) -> Markup {
    html! {
        form #filter .card.filters action="/transactions" {
            (menu(fields, "phase", pb::Phase::all().map(pb::Phase::name)))
            (menu(fields, "state", pb::State::all().map(pb::State::name)))
            (menu(fields, "reason", pb::Reason::all().map(pb::Reason::name)))
            (provider_menu(console, session, fields))
            @for name in ["account", "caller", "intent", "resource", "trace"] { (field(fields, name, "")) }
            (field(fields, "label", "name=value"))
            (field(fields, "since", "2h"))
            button { "Filter" }
        }
    }
}

async fn results(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let mut filter = filter(console, fields)?;
    // A page's token is tied to its filter, so later pages keep the first one's moment.
    let from = fields.get("from").parse().ok().or(filter.create_start_time.as_ref().map(pb::epoch_millis));
    filter.create_start_time = from.map(pb::timestamp);
    let request = pb::ListTransactionsRequest {
        page_token: fields.get("page").to_owned(),
        filter: Some(filter),
        ..Default::default()
    };
    let (page, pairs, from) = (
        console.api.list(&session.caller, request).await?,
        fields.among(&FILTERS),
        from.map(|millis| millis.to_string()).unwrap_or_default(),
    );
    let has_holds = page.transactions.iter().any(|one| one.phase() == pb::Phase::Held);
    Ok(html! {
        section #results .card {
            @if has_holds && !session.caller.role.is_read_only { p { a href=(layout::link("/bulk", &pairs)) { "Resolve all held ones that match" } } }
            (layout::transactions(&page.transactions, console.api.engine.now()))
            (layout::next_page("/transactions", &[&pairs[..], &[("from", &from)]].concat(), &page.next_page_token, "Older"))
        }
    })
}
