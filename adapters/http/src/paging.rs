//! Getting to the end of a list, and knowing whether all of it was shown.

use pubtx_contract::{Json, Millis, Miss};
use url::Url;

use crate::profile::{Floor, Lookup, Next, TimeFormat};
use crate::response::{Response, same_origin};

/// What the pages so far may have left out. A scan in doubt goes on, since it can still find.
#[derive(Default)]
pub(crate) struct Coverage {
    shown: usize,
    first_total: Option<usize>,
    latest_total: Option<usize>,
    doubt: Option<&'static str>,
}

impl Coverage {
    pub fn add_page(&mut self, lookup: &Lookup, response: &Response, items: &[Json]) {
        let total = lookup.total.as_ref().and_then(|name| response.header(name)?.parse().ok());
        let doubt = if lookup.total.is_some() && total.is_none() {
            Some("the response lacks the header that counts the list")
        } else if total < std::mem::replace(&mut self.latest_total, total) {
            Some("the list shrank while it was being read")
        } else if lookup.incomplete.as_ref().is_some_and(|rule| response.matches(rule)) {
            Some("the provider says that the list is incomplete")
        } else if !items.iter().all(|item| matches!(item, Json::Object(_))) {
            Some("the list holds something other than resources")
        } else {
            None
        };
        self.shown += items.len();
        self.first_total = self.first_total.or(total);
        self.doubt = self.doubt.or(doubt);
    }

    pub fn so_far(self) -> Result<(), Miss> {
        self.doubt.map_or(Ok(()), |doubt| Err(Miss::new(doubt)))
    }

    pub fn at_end(self) -> Result<(), Miss> {
        if Some(self.shown) < self.first_total {
            return Err(Miss::new("the list shows fewer items than it counts"));
        }
        self.so_far()
    }
}

pub(crate) struct Page<'a> {
    pub response: &'a Response,
    pub items: &'a [Json],
    pub first: &'a Url,
    pub url: &'a Url,
    /// How many pages have been read.
    pub count: u32,
}

impl Page<'_> {
    /// `None` at the end of the list.
    pub fn next(&self, lookup: &Lookup) -> Result<Option<Url>, Miss> {
        let has_more = lookup.more.as_ref().map(|pointer| match self.response.at(pointer) {
            Some(Json::Bool(has_more)) => Ok(*has_more),
            _ => {
                Err(Miss::new(format!("the response does not say at {:?} whether there is more", &**pointer)))
            }
        });
        let has_more = has_more.transpose()?;
        if has_more == Some(false) {
            return Ok(None);
        }
        match lookup.next.as_ref().map(|next| self.follow(next)).transpose()?.flatten() {
            None if has_more == Some(true) => Err(Miss::new("the list has more, but shows no way to it")),
            next => Ok(next),
        }
    }

    fn follow(&self, next: &Next) -> Result<Option<Url>, Miss> {
        let Some(param) = &next.param else {
            let link = self.response.next_link().map_err(|()| Miss::new("the Link header cannot be read"))?;
            return link
                .map(|link| {
                    same_origin(self.url, link).ok_or_else(|| Miss::new("the next page is at another origin"))
                })
                .transpose();
        };
        let unusable = || Miss::new("the list's cursor is not text or a number");
        // With a cursor, an empty page is not the end; with the others, only an empty page is.
        let value = match (&next.cursor, &next.last_id, self.items.last()) {
            (Some(cursor), ..) => match self.response.at(cursor).filter(|value| **value != Json::Null) {
                Some(value) => {
                    Some(value.scalar().ok_or_else(unusable)?.to_owned()).filter(|value| !value.is_empty())
                }
                None => None,
            },
            (None, _, None) => None,
            (None, Some(id), Some(last)) => {
                Some(last.at(id).and_then(Json::scalar).ok_or_else(unusable)?.to_owned())
            }
            (None, None, Some(_)) => Some(next.page.unwrap_or(1).saturating_add(self.count).to_string()),
        };
        Ok(value.map(|value| {
            let mut url = self.first.clone();
            let others = self.first.query_pairs().filter(|(name, _)| name != param);
            url.query_pairs_mut().clear().extend_pairs(others).append_pair(param, &value);
            url
        }))
    }
}

impl Floor {
    pub fn is_below(&self, item: &Json, floor: Millis) -> bool {
        let text = self.field.as_ref().and_then(|field| item.at(field)?.scalar());
        text.and_then(|text| self.format.read(text)).is_some_and(|time| time + 1000 < floor)
    }
}

impl TimeFormat {
    /// In whole seconds, rounded down.
    pub fn write(self, time: Millis) -> String {
        match self {
            Self::Epoch => (time / 1000).to_string(),
            Self::Rfc3339 => jiff::Timestamp::from_second(time / 1000).unwrap_or_default().to_string(),
        }
    }

    fn read(self, text: &str) -> Option<Millis> {
        match self {
            Self::Epoch => text
                .parse::<f64>()
                .ok()
                .filter(|seconds| (0.0..1e12).contains(seconds))
                .map(|seconds| (seconds * 1000.0) as Millis),
            Self::Rfc3339 => text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond),
        }
    }
}
