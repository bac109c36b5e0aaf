//! What the provider, and whatever stands before it, can make of a request.

use pubtx_contract::{Answer, Class, Format, Marked, Miss, Scan, Search, Time};
use pubtx_machine::{Command, LedgerAge};

use super::moves::spend;
use super::world::{BOUNDS, Report, Secret, Setup, Worker, World};
use crate::Kind;
use crate::flaws::Flaw;

pub(super) const NAMESAKE: &str = "7";

#[derive(Clone, Default, Hash)]
pub(super) struct Provider {
    pub resources: Vec<Resource>,
    /// Requests that have arrived and may still take effect.
    pub running: Vec<Request>,
    pub received: usize,
    /// The revision of each key that it has been sent.
    pub keys: Vec<u64>,
    pub was_read: bool,
    pub was_sent_as_another: bool,
    /// It has named a resource that it never saved.
    pub has_accepted: bool,
    pub has_rejected: bool,
    /// Someone else has made a resource of our name and content, in our account.
    pub has_namesake: bool,
}

impl Provider {
    pub fn after_earlier_run(content: Content) -> Self {
        let resource =
            Resource { stored_at: Time::EPOCH, received_at: Time::EPOCH, setup: Setup::default(), content };
        Self { resources: vec![resource], ..Self::default() }
    }
}

#[derive(Clone, Hash)]
pub(super) struct Resource {
    stored_at: Time,
    /// The key's window runs from here.
    received_at: Time,
    setup: Setup,
    content: Content,
}

impl Resource {
    pub fn is_intact(&self) -> bool {
        self.content == Content::Intact
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Content {
    Intact,
    Mangled,
    /// A silent limit on length has taken the end of its text, and the marker with it.
    Cut,
    /// Another ledger published it before the text was edited, so it has our title and another marker.
    Earlier,
}

#[derive(Clone, Hash)]
pub(super) struct Request {
    pub token: u64,
    pub lands_by: Time,
    received_at: Time,
    setup: Setup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Answered,
    ResponseLost,
    RequestLost,
    StillRunning,
    NoId,
    NeverSaved,
    Mangled,
    CutAndResponseLost,
    /// A proxy answers with a page of its own, which the profile's rules take for this class.
    ProxysPage(u16, Class),
    Refused(Class),
}

pub(super) const FATES: [Fate; 14] = [
    Fate::Answered,
    Fate::ResponseLost,
    Fate::RequestLost,
    Fate::StillRunning,
    Fate::NoId,
    Fate::NeverSaved,
    Fate::Mangled,
    Fate::CutAndResponseLost,
    Fate::ProxysPage(202, Class::Accepted),
    Fate::ProxysPage(404, Class::Rejected),
    Fate::Refused(Class::NotSent),
    Fate::Refused(Class::Throttled),
    Fate::Refused(Class::Rejected),
    Fate::Refused(Class::Unauthorized),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sight {
    Fresh,
    Lagging,
    Failed,
    Flawed(Flaw),
}

impl World {
    pub fn send(&mut self, worker: usize, fate: Fate) -> Option<()> {
        let Worker::Performing(Command::Send { token, deadline }, setup) = self.workers[worker] else {
            return None;
        };
        let is_unsent = fate == Fate::Refused(Class::NotSent);
        (self.now < deadline || is_unsent).then_some(())?;
        spend(&mut self.left.faults, fate != Fate::Answered && self.now < deadline)?;
        let provider = &mut self.provider;
        if !is_unsent {
            provider.received += 1;
            provider.was_sent_as_another |= setup.is_renamed || setup.secret == Secret::Anothers;
            if !provider.keys.contains(&setup.revision) {
                provider.keys.push(setup.revision);
            }
        }
        provider.has_accepted |= fate == Fate::NeverSaved;
        provider.has_rejected |= fate == Fate::Refused(Class::Rejected);
        let request = Request { token, setup, received_at: self.now, lands_by: deadline + BOUNDS.settle };
        let unknown = Answer::default();
        let answer = match fate {
            Fate::Answered => self.commit(&request, Content::Intact),
            Fate::Mangled => self.commit(&request, Content::Mangled),
            Fate::ResponseLost | Fate::CutAndResponseLost => {
                self.commit(
                    &request,
                    if fate == Fate::ResponseLost { Content::Intact } else { Content::Cut },
                );
                unknown
            }
            Fate::RequestLost => unknown,
            Fate::StillRunning => {
                self.provider.running.push(request);
                unknown
            }
            Fate::NoId => Answer { resource_id: None, ..self.commit(&request, Content::Intact) },
            Fate::NeverSaved => Answer { class: Class::Accepted, resource_id: Some("9".into()), ..unknown },
            Fate::ProxysPage(status, class) => Answer { class, status, format: Format::Foreign, ..unknown },
            Fate::Refused(class) => Answer { class, ..unknown },
        };
        self.workers[worker] = Worker::Reporting(Report::Answer(token, answer));
        Some(())
    }

    /// Keys and names belong to a secret, and a key is forgotten the moment that its window ends.
    pub fn commit(&mut self, request: &Request, content: Content) -> Answer {
        let (kind, now, resources) = (self.kind, self.now, &mut self.provider.resources);
        if self.provider.has_namesake
            || kind.has_name() && resources.iter().any(|first| first.setup.secret == request.setup.secret)
        {
            return Answer { class: Class::Exists, ..Answer::default() };
        }
        let is_replay = |first: &Resource| {
            let is_seen = kind != Kind::RacyKey || first.stored_at < request.received_at;
            kind.has_key()
                && first.setup == request.setup
                && is_seen
                && now < first.received_at + BOUNDS.window
        };
        let id = resources.iter().position(is_replay).unwrap_or_else(|| {
            resources.push(Resource {
                stored_at: now,
                received_at: request.received_at,
                setup: request.setup,
                content,
            });
            resources.len() - 1
        });
        Answer { class: Class::Accepted, resource_id: Some(id.to_string()), ..Answer::default() }
    }

    pub fn read(&mut self, worker: usize, sight: Sight) -> Option<()> {
        let Worker::Performing(command, setup) = self.workers[worker].clone() else { return None };
        spend(&mut self.left.faults, !matches!(sight, Sight::Fresh | Sight::Lagging))?;
        let report = match (command, sight) {
            (Command::LookUp(search), _) => Report::Scan(self.scan(&search, setup, sight)?.into()),
            (Command::Identify, Sight::Fresh) => Report::Identified(setup.secret),
            (Command::ReadBack { resource_id }, Sight::Fresh | Sight::Lagging | Sight::Failed) => {
                let resource = self.provider.resources.get(resource_id.parse::<usize>().ok()?);
                let is_intact =
                    resource.filter(|resource| self.shows(resource, sight)).map(Resource::is_intact);
                self.provider.was_read |= is_intact.is_some();
                Report::Read(resource_id, is_intact)
            }
            _ => return None,
        };
        self.workers[worker] = Worker::Reporting(report);
        Some(())
    }

    fn shows(&self, resource: &Resource, sight: Sight) -> bool {
        sight == Sight::Fresh || (sight == Sight::Lagging && resource.stored_at + BOUNDS.lag < self.now)
    }

    /// A list shows only what the asking secret made.
    fn scan(&self, search: &Search, setup: Setup, sight: Sight) -> Option<Scan> {
        let resources = &self.provider.resources;
        let mut scan = Scan { began: self.now, credential: setup.secret as u64, ..Scan::default() };
        scan.incomplete = (sight == Sight::Failed).then(Miss::default);
        if let Sight::Flawed(flaw) = sight {
            // A first look goes as far as the list goes, and so heeds only a list that has moved.
            (self.memory.age == LedgerAge::Old || matches!(flaw, Flaw::Shifted | Flaw::Tied)).then_some(())?;
            // A flaw that hides nothing adds nothing to a failed read, and a name is read with no list.
            let hidden = resources.first().filter(|_| !self.kind.has_name() || flaw == Flaw::Cached)?;
            scan.list = flaw
                .traces(self.kind, search, self.now, hidden.stored_at, hidden.stored_at + BOUNDS.lag)
                .into();
        }
        scan.is_namesake_anyones = self.kind == Kind::BareName;
        scan.namesake = (self.provider.has_namesake && sight == Sight::Fresh).then(|| NAMESAKE.into());
        for (id, resource) in resources.iter().enumerate() {
            if !self.shows(resource, sight) || resource.setup.secret != setup.secret {
                continue;
            }
            match (resource.content, resource.setup.revision == setup.revision) {
                (Content::Intact, _) if self.kind.has_callers_name() => scan.namesake = Some(id.to_string()),
                _ if self.kind.has_callers_name() => scan.name_taken_by = Some(id.to_string()),
                (Content::Intact | Content::Mangled, true) => scan.ours.push(id.to_string()),
                _ if self.kind == Kind::UniqueName => scan.name_taken_by = Some(id.to_string()),
                (Content::Cut, _) => scan.look_alikes.push(id.to_string()),
                (Content::Earlier, _) => {
                    scan.same_title.push(Marked { key: String::new(), resource_id: id.to_string() })
                }
                _ => {}
            }
        }
        Some(scan)
    }
}
