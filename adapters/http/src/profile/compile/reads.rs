//! Compiles an operation's reads.

use std::sync::Arc;

use pubtx_contract::{LookupPromise, Purpose};

use super::place::{Compiled, Place};
use super::request;
use crate::codec::Codec;
use crate::profile::reads::{Parent, Poll, ReadBack, ShownFile};
use crate::profile::rules::Condition;
use crate::profile::search::{Floor, FloorBy, List, Lookup, Next, NextBy, Search, Slot};
use crate::profile::values::{IdParts, IdSource, Pointer};
use crate::profile::written;
use crate::request::{Common, Endpoint};
use crate::template::Variable;

pub(super) struct Reads<'a> {
    pub at: &'a Place<'a>,
    pub written: &'a written::Operation,
    pub common: &'a Common,
}

impl Reads<'_> {
    fn endpoint(
        &self,
        at: &Place<'_>,
        purpose: Purpose,
        written: written::Request,
    ) -> Compiled<Arc<Endpoint>> {
        request::compile(at, purpose, &written, self.common, &[]).map(Arc::new)
    }

    /// Where a resource shows its id: as `own` says, or else the read-back, or else the create.
    fn id(&self, own: Option<&IdSource>) -> Option<IdParts> {
        let of_read_back = self.written.read_back.as_ref().and_then(|read_back| read_back.id.as_ref());
        let id = own.or(of_read_back).or(self.written.create.id.as_ref())?.in_body()?;
        // An id of placeholders alone would match any response, so it is allowed only where the client chooses the
        // id.
        Some(id.clone()).filter(|id| !id.is_chosen() || self.chosen_id().is_some())
    }

    fn chosen_id(&self) -> Option<&IdSource> {
        self.written.create.id.as_ref().filter(|id| id.chosen().is_some())
    }

    pub fn read_back(&self) -> Compiled<Option<ReadBack>> {
        let Some(written) = &self.written.read_back else { return Ok(None) };
        let at = self.at.key("read_back");
        let endpoint = self.endpoint(&at, Purpose::ReadBack, written.request())?;
        let names_id = endpoint.variables().any(|variable| matches!(variable, Variable::Id(_)));
        let step = |step: &written::Step| {
            Ok((self.endpoint(&at.key("then"), Purpose::ReadBack, step.request())?, step.into.clone()))
        };
        at.key("path").require(names_id, "write {id} where the resource's id goes")?;
        at.key("compare").require(
            !written.compare.is_empty() || !self.written.create.files.is_empty(),
            "VERIFIED vouches for the content; compare at least one field",
        )?;
        at.key("then").require(
            written.then.iter().all(|step| !step.into.is_empty()),
            "name a field for `into`, as in \"/source\"",
        )?;
        Ok(Some(ReadBack {
            endpoint,
            root: written.root.clone(),
            then: written.then.iter().map(step).collect::<Compiled<_>>()?,
            id: self
                .id(None)
                .ok_or_else(|| at.error("say where the resource shows its id, as in id = \"/id\""))?,
            account: written.account.clone(),
            compare: written.compare.clone(),
            files: written.files.iter().map(|(name, shown)| (name.clone(), self.shown_file(shown))).collect(),
            require: at.key("require").constants(&written.require)?,
            absent: written.absent.clone(),
            pending: at.key("pending").optional_condition(written.pending.as_ref())?,
            pending_if_sent: written.pending_if_sent.clone(),
            lag: written.lag,
            version: written.version.clone(),
        }))
    }

    fn shown_file(&self, written: &written::ShownFile) -> ShownFile {
        let download = written
            .download
            .as_ref()
            .map(|path| Endpoint::download(path, self.common, written.origin.clone()));
        ShownFile {
            sha256: written.sha256.clone(),
            size: written.size.clone(),
            download,
            unless_sent: written.unless_sent.clone(),
        }
    }

    pub fn parent(&self) -> Compiled<Option<Parent>> {
        let Some(written) = &self.written.parent else { return Ok(None) };
        let (at, param) = (self.at.key("parent"), written.param.clone());
        let endpoint = self.endpoint(&at, Purpose::ReadBack, written.request())?;
        let is_given = |variable: &Variable| match variable {
            Variable::Param(name) => *name != param,
            other => *other == Variable::Account,
        };
        at.key("path")
            .require(endpoint.variables().all(is_given), "it can use only {account} and the other params")?;
        Ok(Some(Parent { endpoint, id: written.id.clone(), param }))
    }

    pub fn poll(&self) -> Compiled<Option<Poll>> {
        let Some(written) = &self.written.poll else { return Ok(None) };
        let at = self.at.key("poll");
        let endpoint = self.endpoint(&at, Purpose::Poll, written.request())?;
        at.key("path")
            .require(endpoint.has(&Variable::Handle), "write {handle} where the work's name goes")?;
        Ok(Some(Poll {
            handle: written.handle.clone(),
            endpoint,
            when: at.key("when").optional_condition(written.when.as_ref())?.unwrap_or(status(202)),
            done: at.key("done").condition(&written.done)?,
            failed: at.key("failed").optional_condition(written.failed.as_ref())?,
            id: written.id.clone(),
        }))
    }

    pub fn lookup(&self) -> Compiled<Option<Lookup>> {
        let of_list = self.written.lookup.as_ref();
        let (at, (endpoint, search), lag, scope) = match (of_list, &self.written.unique) {
            (Some(_), Some(_)) => {
                return Err(self.at.key("unique").error("reading by name is the lookup; remove [lookup]"));
            }
            (Some(list), None) => (self.at.key("lookup"), self.by_list(list)?, list.lag, list.scope),
            (None, Some(name)) => (self.at.key("unique"), self.by_name(name)?, name.lag, name.scope),
            (None, None) => return Ok(None),
        };
        let owner = of_list.and_then(|list| list.account.as_ref()).or(self
            .written
            .read_back
            .as_ref()
            .map(|read_back| &read_back.account));
        let name = self.written.marker.as_ref().and_then(|marker| marker.name.as_ref());
        let asks_for_ours = endpoint.has(&Variable::Key)
            || name.is_some_and(|name| name.variables().all(|variable| endpoint.has(variable)));
        let may_be_partial =
            of_list.is_some_and(|list| list.next.is_none() && !list.single_page && !asks_for_ours);
        Ok(Some(Lookup {
            endpoint,
            promise: LookupPromise { lag, may_be_partial, account_scoped: scope == written::Scope::Account },
            search,
            owner: owner.cloned().ok_or_else(|| {
                at.error("anyone can copy a marker, so the account has to be checked too; add [read_back]")
            })?,
            id: self
                .id(of_list.and_then(|list| list.id.as_ref()))
                .ok_or_else(|| at.error("say where an item shows its id, as in id = \"/id\""))?,
        }))
    }

    fn by_list(&self, written: &written::Lookup) -> Compiled<(Arc<Endpoint>, Search)> {
        let at = self.at.key("lookup");
        at.require(
            self.written.marker.is_some(),
            "content alone cannot show whose a resource is; add a [marker]",
        )?;
        let endpoint = self.endpoint(&at, Purpose::Lookup, written.request())?;
        at.key("single_page").require(
            !written.single_page || written.next.as_ref().is_none_or(|next| next.link),
            "a list of one page has no `next`, unless that is a link",
        )?;
        let is_in_body = written
            .next
            .iter()
            .map(|next| &next.body)
            .chain(written.floor.iter().map(|floor| &floor.body))
            .any(Option::is_some);
        at.require(
            !is_in_body || matches!(endpoint.codec, Some(Codec::Json | Codec::Form)),
            "a cursor or filter can go only into a `body` that is a table; add one, or use `param`",
        )?;
        Ok((endpoint, Search::List(list(&at, written)?.into())))
    }

    fn by_name(&self, written: &written::Unique) -> Compiled<(Arc<Endpoint>, Search)> {
        let (at, own) = (self.at.key("unique"), written.request());
        let of_read_back =
            self.written.read_back.as_ref().filter(|_| own.path.is_none() && self.chosen_id().is_some());
        let endpoint =
            self.endpoint(&at, Purpose::Lookup, of_read_back.map_or(own, |read_back| read_back.request()))?;
        let is_id_the_key = of_read_back
            .and(self.chosen_id())
            .is_some_and(|id| id.templates().any(|part| part.has(&Variable::Key)));
        let is_the_key = is_id_the_key || endpoint.has(&Variable::Key);
        at.require(
            !is_the_key
                || super::placeholders::sends_key(self.written)
                || self.written.key.is_some()
                || self.written.marker.is_some(),
            "the name has {key}, so the create must send it; write {key} in its path, body or fields",
        )?;
        let absent = at.key("absent").optional_condition(written.absent.as_ref())?.unwrap_or(status(404));
        Ok((endpoint, Search::Name { absent, is_the_key, is_anyones: written.anyones }))
    }
}

fn status(status: u16) -> Condition {
    Condition { status: vec![status], ..Condition::default() }
}

fn slots(param: &Option<String>, body: &Option<Pointer>) -> [Option<Slot>; 2] {
    [param.clone().map(Slot::Param), body.clone().map(Slot::Body)]
}

fn list(at: &Place<'_>, list: &written::Lookup) -> Compiled<List> {
    Ok(List {
        is_single_page: list.single_page,
        items: list.items.clone(),
        more: list.more.clone(),
        total: list.total.clone(),
        incomplete: at.key("incomplete").optional_condition(list.incomplete.as_ref())?,
        floor: list.floor.as_ref().map(|written| floor(&at.key("floor"), written)).transpose()?,
        next: list.next.as_ref().map(|written| next(&at.key("next"), written)).transpose()?,
        max_pages: list.max_pages,
    })
}

fn floor(at: &Place<'_>, floor: &written::Floor) -> Compiled<Floor> {
    let [param, body] = slots(&floor.param, &floor.body).map(|slot| slot.map(FloorBy::Filter));
    let by = at.one_of([param, body, floor.field.clone().map(FloorBy::Field)], "param, body and field")?;
    Ok(Floor { by, format: floor.format, allowance: floor.allowance })
}

fn next(at: &Place<'_>, next: &written::Next) -> Compiled<Next> {
    let given = Vec::from_iter(slots(&next.param, &next.body).into_iter().flatten());
    let slot = || given.first().cloned().unwrap_or(Slot::Param(String::new()));
    let ways = [
        next.link.then_some(NextBy::Link),
        next.url.clone().map(NextBy::Url),
        next.offset.map(|first| NextBy::Offset { first, slot: slot() }),
        next.cursor.clone().map(|at| NextBy::Cursor { at, slot: slot() }),
        next.last_id.clone().map(|at| NextBy::LastId { at, slot: slot() }),
        next.page.map(|first| NextBy::Page { first, slot: slot() }),
    ];
    let by = at.one_of(ways, "link, url, cursor, last_id, page and offset")?;
    at.require(
        given.len() == usize::from(!matches!(by, NextBy::Link | NextBy::Url(_))),
        "cursor, last_id, page and offset need the query `param` or a place in the `body`; link and url take none",
    )?;
    Ok(Next { by, is_numbered: next.numbered, end: at.key("end").optional_condition(next.end.as_ref())? })
}
