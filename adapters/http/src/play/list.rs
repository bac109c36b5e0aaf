//! One page of a list, in whichever way the profile pages.

use pubtx_contract::Json;

use super::MockRequest;
use super::answer::MockResponse;
use super::resource::Resource;
use super::route::Bound;
use crate::pointer::Slot;
use crate::profile::{FloorBy, NextBy, Operation, Shown};
use crate::urls::set_param;

const PAGE_SIZE: usize = 100;
/// The query's member by which a link names its page.
const AFTER: &str = "mock_after";

/// `all` is oldest first. `response` is a success.
pub(super) fn page(
    operation: &Operation,
    mut all: Vec<&Resource>,
    bound: &Bound,
    request: &MockRequest,
    mut response: MockResponse,
) -> MockResponse {
    let Some(list) = operation.lookup.as_ref().and_then(|lookup| lookup.list()) else { return response };
    let given = |slot: &Slot| match slot {
        Slot::Param(name) => request.param(name),
        Slot::Body(place) => bound.body.at(place).and_then(Json::scalar).map(str::to_owned),
    };
    match list.floor.as_ref().map(|floor| (&floor.by, floor.format)) {
        Some((FloorBy::Field(_), _)) => all.reverse(),
        Some((FloorBy::Filter(slot), format)) => {
            let floor = given(slot).and_then(|time| format.read(&time)).unwrap_or_default();
            all.retain(|one| one.created >= floor);
        }
        None => {}
    }
    let by = list.next.as_ref().map(|next| &next.by).filter(|_| !list.is_single_page);
    let cursor = |one: &Resource| format!("after-{}", one.serial);
    let past = |slot: &Slot, name: &dyn Fn(&Resource) -> Option<String>| {
        given(slot).map_or(0, |last| {
            all.iter().position(|one| name(one).as_ref() == Some(&last)).map_or(all.len(), |place| place + 1)
        })
    };
    let counted = |slot, first: &u32| {
        given(slot)
            .and_then(|number| number.parse::<usize>().ok())
            .unwrap_or(0)
            .saturating_sub(*first as usize)
    };
    let start = match by {
        None => 0,
        Some(NextBy::Link | NextBy::Url(_)) => past(&Slot::Param(AFTER.into()), &|one| Some(cursor(one))),
        Some(NextBy::Cursor { slot, .. }) => past(slot, &|one| Some(cursor(one))),
        Some(NextBy::LastId { at, slot }) => {
            past(slot, &|one| one.shown().at(at)?.scalar().map(str::to_owned))
        }
        Some(NextBy::Offset { first, slot }) => counted(slot, first),
        Some(NextBy::Page { first, slot }) => counted(slot, first).saturating_mul(PAGE_SIZE),
    };
    let page = Vec::from_iter(all.iter().skip(start).take(if by.is_some() { PAGE_SIZE } else { usize::MAX }));
    let next = page.last().filter(|_| start + page.len() < all.len()).map(|last| cursor(last));

    response = response.with(&list.items, Json::Array(page.iter().map(|one| one.shown()).collect()));
    if let Some(place) = &list.more {
        response = response.with(place, Json::Bool(next.is_some()));
    }
    response = match list.total.as_deref() {
        Some(place) if place.starts_with('/') => response.with(place, Json::Number(all.len().to_string())),
        Some(header) => response.with_header(header, all.len().to_string()),
        None => response,
    };
    let link = next.as_ref().map(|next| {
        let mut url = request.url.clone();
        set_param(&mut url, AFTER, next);
        url.to_string()
    });
    let show = |response: MockResponse, at: &Shown, value: Option<String>| match at {
        Shown::Body(place) => response.with(place, value.map_or(Json::Null, Json::String)),
        Shown::Header { header } => response.with_header(header, value.unwrap_or_default()),
    };
    match (by, link) {
        (Some(NextBy::Link), Some(link)) => response.with_header("link", format!("<{link}>; rel=\"next\"")),
        (Some(NextBy::Url(at)), link) => show(response, at, link),
        (Some(NextBy::Cursor { at, .. }), _) => show(response, at, next),
        _ => response,
    }
}
