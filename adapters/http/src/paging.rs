//! Getting from one page of a list to the next.

use pubtx_contract::{Json, Miss};
use url::Url;

use crate::continuation;
use crate::profile::{List, Next, NextBy, Shown};
use crate::request::Request;
use crate::response::Response;
use crate::urls::same_origin;

pub(crate) struct Page<'a> {
    pub list: &'a List,
    pub response: &'a Response,
    pub items: &'a [Json],
    pub first: &'a Request,
    pub url: &'a Url,
    /// The items of each page that has been read, this one included.
    pub so_far: &'a [Vec<u64>],
}

pub(crate) enum AfterPage {
    Next {
        request: Box<Request>,
        is_numbered: bool,
    },
    /// The profile knows of no next page, though the response may show one.
    End {
        further_page: Option<String>,
    },
}

impl Page<'_> {
    /// How many items the list says that it has, where the profile says or in a usual place.
    pub fn total(&self) -> Option<usize> {
        match &self.list.total {
            Some(pointer) if pointer.starts_with('/') => self.response.at(pointer)?.scalar()?.parse().ok(),
            Some(name) => self.response.header(name)?.parse().ok(),
            None => continuation::total(self.response),
        }
    }

    /// What this page alone shows to be wrong.
    pub fn doubt(&self, total: Option<usize>, earlier_total: Option<usize>) -> Option<&'static str> {
        let list = self.list;
        if self.response.is_partial {
            Some("the list has errors beside its data")
        } else if list.total.is_some() && total.is_none() {
            Some("the response lacks the header or member that counts the list")
        } else if list.total.is_some() && total < earlier_total {
            Some("the list shrank while it was being read")
        } else if list.incomplete.as_ref().is_some_and(|rule| self.response.matches(rule)) {
            Some("the provider says that the list is incomplete")
        } else if !self.items.iter().all(|item| matches!(item, Json::Object(_))) {
            Some("the list holds something other than resources")
        } else {
            None
        }
    }

    pub fn next(&self) -> Result<AfterPage, Miss> {
        let has_more = self.list.more.as_ref().map(|pointer| match self.response.at(pointer) {
            Some(Json::Bool(has_more)) => Ok(*has_more),
            Some(Json::String(text)) if let Ok(has_more) = text.parse() => Ok(has_more),
            _ => {
                Err(Miss::new(format!("the response does not say at {:?} whether there is more", &**pointer)))
            }
        });
        let has_more = has_more.transpose()?;
        let next = self.list.next.as_ref().filter(|_| has_more != Some(false));
        match next.map(|next| self.follow(next)).transpose()?.flatten() {
            Some(step) => Ok(step),
            None if has_more == Some(true) => Err(Miss::new("the list has more, but shows no way to it")),
            None => Ok(AfterPage::End { further_page: self.further_page()? }),
        }
    }

    fn link(&self) -> Result<Option<&str>, Miss> {
        self.response.next_link().map_err(|()| Miss::new("the Link header cannot be read"))
    }

    /// A sign of a next page that the profile has missed.
    fn further_page(&self) -> Result<Option<String>, Miss> {
        if self.link()?.is_some() {
            return Ok(Some("a Link header with rel=\"next\"".into()));
        }
        let by = self.list.next.as_ref().map(|next| &next.by);
        let place = if let Some(NextBy::Cursor { at, .. } | NextBy::Url(at)) = by { Some(at) } else { None };
        let is_ended_as_declared = self.list.more.is_some()
            || matches!(by, Some(NextBy::Page { .. } | NextBy::Offset { .. } | NextBy::LastId { .. }))
            || place.is_some_and(|place| self.value_at(place).is_some());
        if is_ended_as_declared {
            return Ok(None);
        }
        let cursor = if let Some(Shown::Body(pointer)) = place { Some(&**pointer) } else { None };
        let member = self
            .response
            .json
            .as_ref()
            .and_then(|body| continuation::member(body, cursor, self.so_far.len()));
        let count = self.items.len();
        // A first page that lacks the declared cursor may be the last, or the profile may have misspelled it.
        let least_usual =
            if place.is_some() && self.so_far.len() == 1 { Some(100) } else { by.is_none().then_some(1) };
        let is_full = self.total() != Some(count)
            && least_usual.is_some_and(|least| continuation::is_full_page(self.first, count, least));
        Ok(member
            .map(|pointer| format!("its member {pointer:?}"))
            .or_else(|| {
                continuation::header(self.response, self.so_far.len())
                    .map(|name| format!("its header {name}"))
            })
            .or_else(|| is_full.then(|| format!("a full page of {count} items"))))
    }

    fn value_at(&self, place: &Shown) -> Option<Json> {
        match place {
            Shown::Body(pointer) => self.response.at(pointer).cloned(),
            Shown::Header { header } => {
                let value = self.response.headers.get(header)?;
                Some(Json::String(String::from_utf8_lossy(value.as_bytes()).trim().to_owned()))
            }
        }
    }

    fn follow(&self, next: &Next) -> Result<Option<AfterPage>, Miss> {
        let unusable = || Miss::new("the list's cursor is not text or a number");
        let (pages, items) = (self.so_far.len(), self.so_far.iter().map(Vec::len).sum::<usize>());
        // With a cursor, an empty page is not the end; with an id or a number, only an empty page is.
        let (slot, value, is_numbered) = match (&next.by, self.items.last()) {
            (NextBy::Link, _) => return self.follow_url(self.link()?),
            (NextBy::Url(at), _) => {
                let value = self.value_at(at).filter(|value| *value != Json::Null);
                let url = value.as_ref().map(|value| value.scalar().ok_or_else(unusable)).transpose()?;
                return self.follow_url(url.filter(|url| !url.is_empty()));
            }
            (NextBy::Cursor { at, slot }, _) => {
                let Some(value) = self.value_at(at).filter(|value| *value != Json::Null) else {
                    return Ok(None);
                };
                let cursor = value.scalar().ok_or_else(unusable)?;
                if cursor.is_empty() {
                    return Ok(None);
                }
                // A cursor that counts what has been read is a page number or an offset.
                let is_count =
                    cursor.parse().is_ok_and(|number| [pages, pages + 1, items, items + 1].contains(&number));
                (slot, value.clone(), is_count)
            }
            (_, None) => return Ok(None),
            (NextBy::LastId { at, slot }, Some(last)) => {
                (slot, last.at(at).filter(|id| id.scalar().is_some()).ok_or_else(unusable)?.clone(), false)
            }
            (NextBy::Offset { first, slot }, Some(_)) => {
                (slot, Json::Number((*first as usize + items).to_string()), true)
            }
            (NextBy::Page { first, slot }, Some(_)) => {
                (slot, Json::Number((*first as usize + pages).to_string()), true)
            }
        };
        let request = self.first.clone().with(slot, value)?.into();
        Ok(Some(AfterPage::Next { request, is_numbered: is_numbered || next.is_numbered }))
    }

    fn follow_url(&self, link: Option<&str>) -> Result<Option<AfterPage>, Miss> {
        let Some(link) = link else { return Ok(None) };
        let url =
            same_origin(self.url, link).ok_or_else(|| Miss::new("the next page is at another origin"))?;
        // A URL may hold a page number, so it is treated as one: items could slip between its pages.
        let mut request = Box::new(self.first.clone());
        request.url = url;
        Ok(Some(AfterPage::Next { request, is_numbered: true }))
    }
}
