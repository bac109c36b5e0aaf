//! The suite that every adapter must pass. It judges by what the mock provider received and holds.
//!
//! The adapter under test speaks to the mock as the account `alice`, in either style. Its operation
//! `post` takes the param `board` and a payload with a `text`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pubtx_contract::{
    Adapter, Answer, Call, CheckKind, Class, Intent, Json, Prepared, ReadBack, Scan, Search, Span, Unmetered,
    sha256_label,
};

use crate::{Fault, Kind, MockProvider, Script};

/// The first promise that an adapter broke.
pub type Verdict = Result<(), String>;

/// Long enough for any machine; no case waits for it.
const PATIENCE: Duration = Duration::from_secs(60);
const AWKWARD_TEXT: &str = "a \"quoted\" \\ <b>&amp; é e\u{301} 🙂\r\n{key} %2F";

/// `connect` makes the adapter for a provider's base URL.
pub async fn run(connect: impl Fn(&str) -> Arc<dyn Adapter>) -> Verdict {
    let provider = MockProvider::start().await.map_err(|error| error.to_string())?;
    let suite = Suite { adapter: connect(&provider.url()), provider };
    suite.creates_once_and_reads_back().await?;
    suite.repeats_the_same_bytes().await?;
    suite.calls_the_unexplained_unknown().await?;
    suite.keeps_its_deadline().await?;
    suite.passes_on_retry_after().await?;
    suite.notices_a_wrong_resource().await?;
    suite.searches_soundly().await?;

    // Port 1 is reserved, so nothing listens there.
    let unreachable = Suite { adapter: connect("http://127.0.0.1:1"), ..suite };
    let (_, answer) = unreachable.create("refused", Fault::None).await?;
    require(answer.class == Class::NotSent, "a refused connection is not_sent")
}

fn require(holds: bool, promise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(format!("the adapter broke this promise: {promise}")) }
}

struct Suite {
    provider: MockProvider,
    adapter: Arc<dyn Adapter>,
}

impl Suite {
    fn prepare(&self, board: &str, intent_id: &str) -> Result<Box<dyn Prepared>, String> {
        let payload = Json::object([("text", Json::String(AWKWARD_TEXT.into()))]);
        let intent = Intent {
            intent_id: intent_id.into(),
            account: "alice".into(),
            operation: "post".into(),
            params: [("board".into(), board.into())].into(),
            payload_hash: sha256_label(payload.canonical().as_bytes()),
            ..Intent::default()
        };
        self.adapter
            .prepare(&intent, intent.key(), payload)
            .map_err(|invalid| format!("the adapter refused a sound request: {invalid}"))
    }

    async fn create(&self, board: &str, fault: Fault) -> Result<(Box<dyn Prepared>, Answer), String> {
        self.provider.script(board, Script::creates([fault]));
        let prepared = self.prepare(board, "first")?;
        let answer = prepared.create(Instant::now() + PATIENCE, &Unmetered).await;
        Ok((prepared, answer))
    }

    fn creates_on(&self, board: &str) -> Vec<u64> {
        self.provider
            .received(Kind::Create)
            .iter()
            .filter(|request| request.board == board)
            .map(|request| request.fingerprint)
            .collect()
    }

    async fn creates_once_and_reads_back(&self) -> Verdict {
        let board = "a/../b?x=1#é {id}";
        let (prepared, answer) = self.create(board, Fault::None).await?;
        let [post] = &self.provider.posts_on(board)[..] else {
            return require(false, "one create stores one post, on the board that was named");
        };
        require(post.field("text").as_deref() == Some(AWKWARD_TEXT), "text arrives as it was given")?;
        require(
            answer.class == Class::Accepted && answer.resource_id == Some(post.id.to_string()),
            "an acceptance carries the id",
        )?;
        require(!format!("{:?}", prepared.preview()).contains("secret-of-"), "a preview masks secrets")?;
        let ReadBack::Read(reading) = prepared.read_back(&post.id.to_string(), &Unmetered).await else {
            return require(false, "a stored post can be read back");
        };
        require(!self.provider.received(Kind::Read).is_empty(), "a read-back is a request of its own")?;
        let has = |kind| reading.checks.iter().any(|check| check.kind == kind);
        require(
            [CheckKind::Id, CheckKind::Account, CheckKind::Content].into_iter().all(has),
            "a read-back checks id, account and content",
        )?;
        require(reading.checks.iter().all(|check| check.passed), "an intact post passes every check")?;
        let is_claimed = reading.address.is_some() || has(CheckKind::Marker);
        require(
            is_claimed,
            "a reading has a marker check or a claim, so that one resource cannot verify twice",
        )
    }

    async fn repeats_the_same_bytes(&self) -> Verdict {
        let (first, _) = self.create("repeat", Fault::LoseResponse).await?;
        let (again, _) = self.create("repeat", Fault::None).await?;
        let sent = self.creates_on("repeat");
        require(
            sent.len() == 2 && sent[0] == sent[1] && first.contract() == again.contract(),
            "an intent always gives the same request and contract",
        )?;
        require(
            first.contract().key.is_none() || self.provider.posts_on("repeat").len() == 1,
            "a promised key reaches the provider",
        )?;
        let other = self.prepare("repeat", "second")?;
        require(other.contract().terms.key != first.contract().terms.key, "another intent has another key")
    }

    async fn calls_the_unexplained_unknown(&self) -> Verdict {
        let stored = |status| Fault::Status { status, stored: true, retry_after: None };
        let faults = [
            Fault::LoseRequest,
            Fault::LoseResponse,
            stored(500),
            stored(502),
            stored(504),
            stored(307),
            stored(303),
            stored(418),
        ];
        for (index, fault) in faults.into_iter().enumerate() {
            let board = format!("unknown-{index}");
            let (_, answer) = self.create(&board, fault.clone()).await?;
            require(answer.class == Class::Unknown, &format!("{fault:?} is unknown"))?;
            require(
                self.creates_on(&board).len() == 1 && self.creates_on("elsewhere").is_empty(),
                &format!("{fault:?} is neither retried nor followed"),
            )?;
        }
        require(self.provider.received(Kind::Lookup).is_empty(), "a redirect is not followed")
    }

    async fn keeps_its_deadline(&self) -> Verdict {
        self.prepare("late", "first")?.create(Instant::now(), &Unmetered).await;
        require(self.creates_on("late").is_empty(), "nothing is sent after the deadline")?;
        self.provider
            .script("slow", Script::creates([Fault::SlowResponse { ms: 10 * PATIENCE.as_millis() as u64 }]));
        let prepared = self.prepare("slow", "first")?;
        let answer = tokio::time::timeout(
            PATIENCE,
            prepared.create(Instant::now() + Duration::from_millis(300), &Unmetered),
        )
        .await;
        let is_honest = |answer: Answer| answer.class == Class::Unknown || self.creates_on("slow").is_empty();
        require(answer.is_ok_and(is_honest), "a create ends at its deadline, as unknown")
    }

    async fn passes_on_retry_after(&self) -> Verdict {
        let (_, answer) = self
            .create("throttled", Fault::Status { status: 429, stored: false, retry_after: Some(7) })
            .await?;
        require(
            (answer.class, answer.retry_after) == (Class::Throttled, Some(Span::millis(7000))),
            "a 429 is throttled, with its Retry-After",
        )
    }

    async fn notices_a_wrong_resource(&self) -> Verdict {
        let shortened = &AWKWARD_TEXT[..AWKWARD_TEXT.len() - 1];
        for (board, fault, kind) in [
            ("author", Fault::rewrite("author", "bob"), CheckKind::Account),
            ("text", Fault::rewrite("text", shortened), CheckKind::Content),
        ] {
            let (prepared, answer) = self.create(board, fault).await?;
            let result = prepared.read_back(&answer.resource_id.unwrap_or_default(), &Unmetered).await;
            let is_noticed = matches!(result, ReadBack::Read(reading) if reading.checks.iter().any(|check| check.kind == kind && !check.passed));
            require(is_noticed, &format!("a changed {board} fails its check"))?;
        }
        let (prepared, answer) = self.create("unsaved", Fault::NeverSaved).await?;
        let result = prepared.read_back(&answer.resource_id.unwrap_or_default(), &Unmetered).await;
        require(matches!(result, ReadBack::Unavailable(_)), "a create response is never a read-back")?;
        let (prepared, answer) =
            self.create("echo", Fault::rewrite("text", "your token is secret-of-alice")).await?;
        let result = prepared.read_back(&answer.resource_id.unwrap_or_default(), &Unmetered).await;
        require(!format!("{result:?}").contains("secret-of-"), "an echoed secret is removed")
    }

    async fn searches_soundly(&self) -> Verdict {
        let prepared = self.prepare("search", "first")?;
        if prepared.contract().lookup.is_none() {
            return Ok(());
        }
        let scan = look(&*prepared).await;
        require(
            scan.ours.is_empty() && scan.incomplete.is_none(),
            "an empty list is a complete scan that finds nothing",
        )?;
        self.create("search", Fault::rewrite("author", "bob")).await?;
        let scan = look(&*prepared).await;
        require(
            scan.ours.is_empty() && scan.foreign_marker.is_some(),
            "our marker under another account is not ours",
        )?;

        let (_, answer) = self.create("search", Fault::None).await?;
        for other in 0..60 {
            self.prepare("search", &other.to_string())?.create(Instant::now() + PATIENCE, &Unmetered).await;
        }
        require(
            look(&*prepared).await.ours == Vec::from_iter(answer.resource_id),
            "a lookup pages to ours, past posts of equal content",
        )?;
        self.provider.script(
            "search",
            Script { lookups: [Fault::None, Fault::status(500)].into(), ..Script::default() },
        );
        require(look(&*prepared).await.incomplete.is_some(), "a failed page makes a scan incomplete")?;
        self.provider.script("search", Script { lookups: [Fault::status(200)].into(), ..Script::default() });
        require(
            look(&*prepared).await.incomplete.is_some(),
            "a response without a list makes a scan incomplete",
        )?;
        self.create("search", Fault::None).await?;
        require(look(&*prepared).await.ours.len() == 2, "a lookup reports every copy")
    }
}

/// A scan that begins after everything before it.
async fn look(prepared: &dyn Prepared) -> Scan {
    tokio::time::sleep(Duration::from_millis(2)).await;
    prepared.look_up(Search { not_before: Unmetered.now(), ..Search::default() }, &Unmetered).await
}
