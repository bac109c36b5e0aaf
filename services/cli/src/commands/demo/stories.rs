//! What the demo makes the provider do, and how each story has to end.

use pubtx_mock::{Fault, KEYED_PROFILE, LISTED_PROFILE, MEDIA_PROFILE};
use pubtx_proto::State;

use pubtx_rig::MockSetup;

/// Longer than the demo's timeout.
const HANG: Fault = Fault::SlowResponse { ms: 5000 };

pub struct Story {
    /// Also its intent id and its board.
    pub name: &'static str,
    pub title: &'static str,
    pub provider: &'static str,
    pub faults: Vec<Fault>,
    pub ends: State,
    /// How many posts the provider must hold afterwards.
    pub posts: usize,
}

pub fn all() -> Vec<Story> {
    let story =
        |name, title, provider, faults, ends, posts| Story { name, title, provider, faults, ends, posts };
    vec![
        story("replayed", "A timeout, replayed by idempotency key", "keyed", vec![HANG], State::Verified, 1),
        story(
            "found",
            "A timeout, found by reading before any retry",
            "listed",
            vec![HANG],
            State::Verified,
            1,
        ),
        story(
            "resent",
            "A lost request, sent again once its absence is proven",
            "listed",
            vec![Fault::LoseRequest],
            State::Verified,
            1,
        ),
        story(
            "ambiguous",
            "A timeout where there is no key and no list",
            "blind",
            vec![HANG],
            State::Ambiguous,
            1,
        ),
        story(
            "blocked",
            "The provider holds the key for something else",
            "keyed",
            vec![Fault::KeyReused],
            State::DuplicateBlocked,
            0,
        ),
        story("rejected", "The provider refuses it", "keyed", vec![Fault::status(400)], State::Failed, 0),
        story(
            "truncated",
            "The provider says 201, but cuts the text",
            "keyed",
            vec![Fault::rewrite("text", "Version 2.0 is")],
            State::Unverified,
            1,
        ),
        story(
            "unauthorized",
            "The credentials are refused",
            "listed",
            vec![Fault::status(401)],
            State::Deferred,
            0,
        ),
        story(
            "stale",
            "A timeout, and the key would expire before a replay",
            "forgetful",
            vec![HANG],
            State::StaleEvidence,
            1,
        ),
        story(
            "unsourced",
            "Nobody has written down what the provider promises",
            "unsourced",
            vec![],
            State::Unknown,
            0,
        ),
    ]
}

/// The mock under six profiles that promise different things, and once more with posts that need an approval.
pub fn add_providers(setup: MockSetup<'_>) -> anyhow::Result<MockSetup<'_>> {
    let settings = |more: &str| {
        format!("budget.initial_backoff = \"300ms\"\noverrides.post = {{ timeout = \"1500ms\"{more} }}\n")
    };
    let without = |table: &str| {
        KEYED_PROFILE
            .split("\n\n")
            .filter(|section| !section.starts_with(table))
            .collect::<Vec<_>>()
            .join("\n\n")
    };
    setup
        .provider("keyed", KEYED_PROFILE, &settings(""))?
        .provider("listed", LISTED_PROFILE, &settings(""))?
        .provider("media", MEDIA_PROFILE, &settings(""))?
        .provider("press", MEDIA_PROFILE, &(settings("") + "approval = [\"post\"]\n"))?
        .provider("blind", &without("[operations.post.key]"), &settings(""))?
        .provider("forgetful", KEYED_PROFILE, &settings(", window = \"2s\""))?
        .provider("unsourced", &without("[provenance]"), &settings(""))
}
