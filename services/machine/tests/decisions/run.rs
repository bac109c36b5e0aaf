//! One transaction, driven by hand.

use std::sync::{Arc, LazyLock};

use pubtx_contract::{
    Answer, Backoff, Check, CheckKind, Class, Contract, KeyPromise, LookupPromise, Miss, ReadBack, Reading,
    Scan, Span, Terms, Time,
};
use pubtx_machine::{
    Action, Actor, Authority, Budget, Command, Event, Evidence, LedgerAge, Observation, Pause, Refusal,
    Restore, Schedule, Situation, Start, State, Submitter, Transaction, Viewer, Why, accept, decide,
};

pub const START: Time = Time::EPOCH;
pub const TIMEOUT: Span = Span::seconds(10);
pub const SETTLE: Span = Span::seconds(5);
pub const LAG: Span = Span::seconds(2);
pub const SKEW: Span = Span::seconds(1);
pub const WINDOW: Span = Span::seconds(100);
pub const BUDGET: Budget = Budget { max_sends: 3, max_reads: 20, deadline: Span::millis(900_000) };
pub const KEY: KeyPromise = KeyPromise { window: Some(WINDOW), concurrent_safe: true, account_scoped: false };

/// No key and no lookup.
pub fn blind() -> Contract {
    let terms = Arc::new(Terms { source: Some("its docs".into()), ..Terms::default() });
    Contract {
        terms,
        timeout: TIMEOUT,
        settle: Some(SETTLE),
        read_back: true,
        request: 1,
        ..Contract::default()
    }
}

pub fn keyed() -> Contract {
    Contract { key: Some(KEY), ..blind() }
}

pub fn listed() -> Contract {
    Contract { lookup: Some(LookupPromise { lag: Some(LAG), ..Default::default() }), ..blind() }
}

pub fn named() -> Contract {
    Contract { unique_name: true, lookup: Some(LookupPromise { lag: None, ..Default::default() }), ..blind() }
}

pub fn expired(contract: Contract) -> Contract {
    Contract {
        terms: Arc::new(Terms { expires_at: Some(Time::EPOCH), ..Terms::clone(&contract.terms) }),
        ..contract
    }
}

pub fn of_class(class: Class) -> Answer {
    Answer { class, ..Answer::default() }
}

pub fn accepted(id: &str) -> Answer {
    Answer { resource_id: Some(id.into()), ..of_class(Class::Accepted) }
}

pub fn ours(ids: &[&str]) -> Scan {
    Scan { ours: ids.iter().map(ToString::to_string).collect(), ..Scan::default() }
}

pub fn failed_scan() -> Scan {
    Scan { incomplete: Some(Miss::default()), ..Scan::default() }
}

pub const EVERY_CHECK: [CheckKind; 5] =
    [CheckKind::Id, CheckKind::Account, CheckKind::State, CheckKind::Marker, CheckKind::Content];

pub fn reading(made: &[CheckKind], failed: &[CheckKind]) -> ReadBack {
    let check = |kind: &CheckKind| Check {
        kind: *kind,
        passed: !failed.contains(kind),
        subject: String::new(),
        expected: String::new(),
        observed: String::new(),
    };
    ReadBack::Read(Reading { checks: made.iter().map(check).collect(), ..Reading::default() })
}

#[derive(Clone)]
pub struct World {
    pub now: Time,
    pub contract: Option<Contract>,
    pub account: Option<&'static str>,
    pub manual_resend: bool,
    pub needs_approval: bool,
    pub caller_permitted: bool,
    pub pauses: Vec<Pause>,
    pub closes_unverifiable: bool,
    pub schedule: Schedule,
    pub restore: Option<Restore>,
    pub ledger_age: LedgerAge,
}

impl World {
    pub fn of(contract: Contract) -> Self {
        Self {
            now: START,
            contract: Some(contract),
            account: Some("alice"),
            manual_resend: false,
            needs_approval: false,
            caller_permitted: true,
            pauses: Vec::new(),
            closes_unverifiable: false,
            schedule: Schedule::default(),
            restore: None,
            ledger_age: LedgerAge::Old,
        }
    }

    pub fn situation(&self) -> Situation<'_> {
        static UNUSED: LazyLock<Contract> = LazyLock::new(Contract::default);
        let backoff = Backoff { first: Span::millis(500), longest: Span::minutes(1) };
        Situation {
            contract: self.contract.as_ref(),
            current_account: self.account,
            skew: SKEW,
            manual_resend: self.manual_resend,
            caller_permitted: self.caller_permitted,
            pauses: &self.pauses,
            seed: 7,
            closes_unverifiable: self.closes_unverifiable,
            needs_approval: self.needs_approval,
            submitter: Submitter { name: "caller", scope: "scope" },
            schedule: self.schedule,
            restore: self.restore,
            ledger_age: self.ledger_age,
            ..Situation::plain(self.now, &UNUSED, "alice", BUDGET, backoff)
        }
    }
}

#[derive(Clone)]
pub struct Run {
    pub world: World,
    pub tx: Transaction,
    pub command: Command,
    pub events: Vec<Event>,
}

impl Run {
    /// Accepted, and not yet claimed.
    pub fn queued(world: World, budget: Budget) -> Self {
        Self::start(world, Start::plain(budget))
    }

    pub fn start(world: World, start: Start) -> Self {
        let decision = accept(start, &world.situation());
        Self { world, tx: decision.transaction, command: decision.command, events: decision.events }
    }

    /// With its first attempt open.
    pub fn sending(contract: Contract) -> Self {
        Self::queued(World::of(contract), BUDGET).turn()
    }

    /// After a first attempt that timed out.
    pub fn in_doubt(contract: Contract) -> Self {
        Self::sending(contract).at(TIMEOUT).answer(of_class(Class::Unknown))
    }

    /// `elapsed` is since the run began.
    pub fn at(mut self, elapsed: Span) -> Self {
        self.world.now = START + elapsed;
        self
    }

    pub fn under(mut self, contract: Contract) -> Self {
        self.world.contract = Some(contract);
        self
    }

    pub fn try_observe(mut self, observation: Observation) -> Result<Self, Refusal> {
        // Each step starts from what a ledger would give back.
        #[expect(clippy::disallowed_methods, reason = "this stands in for the ledger")]
        let stored = Transaction::from_stored(&self.tx.to_stored(&blind().terms), &blind().terms).unwrap();
        assert_eq!(self.tx, stored);
        let decision = decide(&stored, &observation, &self.world.situation())?;
        (self.tx, self.command) = (decision.transaction, decision.command);
        self.events.extend(decision.events);
        Ok(self)
    }

    pub fn observe(self, observation: Observation) -> Self {
        self.try_observe(observation).unwrap()
    }

    /// The ledger has forgotten all from the run's start `until` this time, and restore mode is on or has ended.
    pub fn restored(mut self, until: Time, is_on: bool) -> Self {
        self.world.restore = Some(Restore { since: START, until, is_on });
        self.observe(Observation::Restored)
    }

    /// A claim with capacity, after any wait.
    pub fn turn(mut self) -> Self {
        if let Command::Wait { until } = self.command {
            self.world.now = self.world.now.max(until);
        }
        let token = self.tx.attempts_made().into();
        self.observe(Observation::Turn { token })
    }

    fn ready(self) -> Self {
        if matches!(self.command, Command::Wait { .. }) { self.turn() } else { self }
    }

    pub fn answer(self, answer: Answer) -> Self {
        let run = self.ready();
        let Command::Send { token, .. } = run.command else { panic!("no send: {:?}", run.command) };
        run.observe(Observation::Answered { token, answer })
    }

    pub fn scan(self, scan: Scan) -> Self {
        let mut run = self.ready();
        let Command::LookUp(search) = run.command else { panic!("no lookup: {:?}", run.command) };
        run.world.now = run.world.now.max(search.not_before);
        let (began, credential) = (run.world.now, run.world.contract.as_ref().unwrap().credential);
        run.observe(Observation::LookedUp(Scan { began, credential, ..scan }))
    }

    /// Gives every lookup this result, until something else is to be done.
    pub fn scans(mut self, scan: &Scan) -> Self {
        loop {
            self = match self.command {
                Command::Wait { .. } => self.turn(),
                Command::LookUp(_) => self.scan(scan.clone()),
                _ => return self,
            };
        }
    }

    pub fn read(self, result: ReadBack) -> Self {
        let run = self.ready();
        let Command::ReadBack { resource_id } = run.command.clone() else {
            panic!("no read: {:?}", run.command)
        };
        run.observe(Observation::ReadBack { resource_id, result })
    }

    pub fn read_intact(self) -> Self {
        self.read(reading(&EVERY_CHECK, &[]))
    }

    /// A sender that is at work goes on.
    pub fn cancel(self) -> Self {
        let sending = Some(self.command.clone()).filter(|command| matches!(command, Command::Send { .. }));
        let run = self.observe(Observation::Cancel { by: "newsroom".into() });
        Self { command: sending.unwrap_or(run.command), ..run }
    }

    pub fn try_resolve(self, action: Action) -> Result<Self, Refusal> {
        self.try_as(Authority::ById, action)
    }

    pub fn try_as(self, authority: Authority, action: Action) -> Result<Self, Refusal> {
        self.try_observe(Observation::Resolve {
            action,
            by: Actor::new("oncall", authority),
            note: "why".into(),
        })
    }

    /// As it was, if that is refused.
    pub fn auto_retry(self) -> Self {
        self.clone().try_as(Authority::AutoRetry, Action::Retry).unwrap_or(self)
    }

    pub fn resolve(self, action: Action) -> Self {
        self.try_resolve(action).unwrap()
    }

    pub fn stands(&self) -> (State, Why) {
        (self.tx.state(), self.tx.why())
    }
}

/// From the start of an attempt that timed out, until an empty list proves its absence.
pub fn provable() -> Span {
    TIMEOUT + SETTLE + LAG + SKEW + Span::TICK
}

pub fn allowed_actions(transaction: &Transaction, now: Time) -> Vec<Action> {
    let is_allowed = |action: &Action| {
        transaction.permits(action, &Actor::operator("oncall"), Submitter::default(), now).is_ok()
    };
    Action::all().into_iter().filter(is_allowed).collect()
}

/// Why the latest read told nothing, and what it quoted.
pub fn unread(transaction: &Transaction) -> (String, Option<String>) {
    let found = transaction.evidence().into_iter().find_map(|evidence| match evidence {
        Evidence::Unread { problem, quote } => {
            Some((problem, quote.shown_to(Viewer::SeesContent).map(String::from)))
        }
        _ => None,
    });
    found.unwrap_or_default()
}
