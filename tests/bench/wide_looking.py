"""Looking at a ledger that has been filled, which changes nothing at the provider."""

from collections.abc import Callable, Iterator
from functools import partial

from google.protobuf.message import Message
from pubtx.v1 import account_pb2, operator_pb2
from pubtx.v1 import publish_pb2 as pb
from wide_console import Browser
from wide_doors import CommandLine, Door, Grpc, Wire
from wide_operating import WIRES, listed, put_by_wire, refuse_once
from wide_publishing import CLIENTS
from wide_site import EDITOR, Json, Site, require, require_same
from wide_trial import LATER, Case, Feature, Trial


class Filled:
    """`size` published posts, and a tenth as many holds, approvals, scheduled steps and stored accounts."""

    of: dict[Site, "Filled"] = {}  # noqa: RUF012

    def __init__(self, trial: Trial) -> None:
        wire, few = Grpc(trial), trial.size // 10 or 1
        self.posts = trial.posts(labels={"board": trial.board})
        wire.batch(self.posts)
        self.held = wire.record(refuse_once(trial, few), "60s")
        wire.batch(trial.posts(few, provider="gated"))
        self.scheduled = wire.record(trial.thread(few, sendAfterTime=LATER))
        self.accounts = [trial.intent() for _ in range(few)]
        put_by_wire(Grpc, trial, self.accounts)
        trial.expect(self.posts)
        self.board, self.holdings = trial.board, trial.site.mock.holdings(trial.board)
        self.sample = trial.random.choice(listed(wire, states=["STATE_VERIFIED"]))
        self.of[trial.site] = self

    def expect_ids(self, resource_ids: list[str]) -> None:
        require_same(resource_ids, (str(post["id"]) for post in self.holdings), "the provider's ids")

    def sample_post(self) -> Json:
        return next(post for post in self.holdings if str(post["id"]) == self.sample.provider_resource_id)


def outcomes(door: type[Door], trial: Trial, filled: Filled) -> None:
    published = (post["publishIntentId"] for post in filled.posts)
    require_same(door(trial).outcomes(trial.size), published, "the outcomes")


def list_by_wire(door: type[Wire], trial: Trial, filled: Filled) -> None:
    found = listed(door(trial), labels={"board": filled.board})
    filled.expect_ids([each.provider_resource_id for each in found])


def list_by_command(trial: Trial, filled: Filled) -> None:
    found = CommandLine(trial).lines("list", "--label", f"board={filled.board}", "--limit", "0")
    filled.expect_ids([each["provider_resource_id"] for each in found])


def audit_by_wire(door: type[Wire], trial: Trial, filled: Filled) -> None:
    reads = trial.site.mock.received(filled.board, "read")
    kind = operator_pb2.AuditTransactionsResponse
    results = [
        each.result for each in door(trial, EDITOR).answers("OperatorService/AuditTransactions", {}, kind)
    ]
    unchanged = (each for each in results if each.verdict == operator_pb2.AuditResult.VERDICT_UNCHANGED)
    filled.expect_ids([each.transaction.provider_resource_id for each in unchanged])
    require(trial.site.mock.received(filled.board, "read") >= reads + trial.size, "not all were read")


def audit_by_command(trial: Trial, filled: Filled) -> None:
    reads = trial.site.mock.received(filled.board, "read")
    CommandLine(trial, EDITOR).run("audit")
    require(trial.site.mock.received(filled.board, "read") >= reads + trial.size, "not all were read")


# Each gives what to ask for, and a text that the answer must have.
Question = Callable[[Filled], tuple[str, str]]


def about_sample(filled: Filled) -> tuple[str, str]:
    return filled.sample.publish_transaction_id, filled.sample_post()["url"]


def about_thread(filled: Filled) -> tuple[str, str]:
    return filled.scheduled[-1], filled.scheduled[0]


def ask_wire(
    door: type[Wire], method: str, kind: type[Message], about: Question | None, trial: Trial, filled: Filled
) -> None:
    subject, wanted = about(filled) if about else ("", "flaky")
    wire, sent = door(trial, EDITOR), {"publishTransactionId": subject} if about else {}
    require(wanted in str(trial.typical(lambda: wire.call(method, sent, kind))), f"it lacks {wanted}")


def ask_command(command: str, about: Question | None, trial: Trial, filled: Filled) -> None:
    subject, wanted = about(filled) if about else ("", "flaky")
    door, arguments = CommandLine(trial, EDITOR), filter(None, [command, subject])
    shown = trial.typical(partial(door.run, *arguments)).stdout
    require(wanted in shown, f"it lacks {wanted}")


def ask_console(path: str, about: Question, trial: Trial, filled: Filled) -> None:
    (subject, wanted), browser = about(filled), Browser(trial)
    require(wanted in trial.typical(lambda: browser.get(path.format(subject))), f"it lacks {wanted}")


def accounts_by_wire(door: type[Wire], trial: Trial, filled: Filled) -> None:
    wire, sent = door(trial), {"provider": "media", "pageSize": 1000}
    page = trial.typical(
        lambda: wire.call("AccountService/ListAccounts", sent, account_pb2.ListAccountsResponse)
    )
    require_same((each.target_account for each in page.accounts), filled.accounts, "the accounts")


def accounts_by_command(trial: Trial, filled: Filled) -> None:
    found = trial.typical(lambda: CommandLine(trial).lines("accounts", "list", "media"))
    require_same((each["target_account"] for each in found), filled.accounts, "the accounts")


PAGES: list[tuple[str, str, str, Question]] = [
    ("get", "", "/transactions/{}", about_sample),
    ("evidence", "", "/transactions/{}/evidence", about_sample),
    ("publication", "", "/transactions/{}", about_thread),
    ("status", "", "/", lambda _: ("", "flaky")),
    ("list-accounts", "", "/accounts?provider=media&show=all", lambda filled: ("", min(filled.accounts))),
    ("newest", "The newest page", "/transactions", lambda filled: ("", filled.board)),
    (
        "holds",
        "A page of holds",
        "/transactions?phase=HELD&provider=flaky",
        lambda filled: ("", filled.board),
    ),
    (
        "no-match",
        "A filter that nothing matches",
        "/transactions?label=board=none",
        lambda _: ("", "Transactions"),
    ),
    (
        "search",
        "A search for a resource",
        "/search?q={}",
        lambda filled: (filled.sample.provider_resource_id, about_sample(filled)[1]),
    ),
    (
        "bulk",
        "A preview of retrying all holds",
        "/bulk?provider=flaky&action=RETRY",
        lambda filled: ("", f"to {len(filled.held)}"),
    ),
    ("approvals", "What waits for approval", "/approvals", lambda _: ("", "gated")),
    ("scheduled", "What is scheduled", "/scheduled", lambda filled: ("", filled.board)),
    ("findings", "The audit's findings", "/audit", lambda _: ("", "Audit")),
]


def with_filled(look: Callable[[Trial, Filled], None], trial: Trial) -> None:
    filled = Filled.of.get(trial.site) or Filled(Trial(trial.site, trial.size, trial.random.getrandbits(32)))
    look(trial, filled)
    require(trial.site.mock.holdings(filled.board) == filled.holdings, "the provider's posts have changed")


def cases() -> Iterator[Case]:
    features: dict[str, Feature] = {}

    def case(name: str, what: str, interface: str, look: Callable[[Trial, Filled], None]) -> Case:
        feature = features.setdefault(
            name, Feature(name, what, 300, "in the ledger", looks=True, most=10_000)
        )
        return Case(feature, interface, partial(with_filled, look))

    watchers: list[type[Door]] = [*WIRES, *CLIENTS, CommandLine]
    for watcher in watchers:
        yield case("outcomes", "All outcomes, from the start", watcher.name, partial(outcomes, watcher))
    for name, what, by_wire, by_command in [
        ("list", "Listing all", list_by_wire, list_by_command),
        ("audit", "Auditing all", audit_by_wire, audit_by_command),
        ("list-accounts", "Listing a tenth as many accounts", accounts_by_wire, accounts_by_command),
    ]:
        yield from (case(name, what, door.name, partial(by_wire, door)) for door in WIRES)
        yield case(name, what, "cli", by_command)
    questions: list[tuple[str, str, str, type[Message], str, Question | None]] = [
        (
            "get",
            "One transaction",
            "PublishService/GetTransaction",
            pb.GetTransactionResponse,
            "get",
            about_sample,
        ),
        (
            "history",
            "Its history",
            "OperatorService/GetHistory",
            operator_pb2.GetHistoryResponse,
            "explain",
            about_sample,
        ),
        (
            "evidence",
            "Its evidence",
            "PublishService/GetEvidence",
            pb.GetEvidenceResponse,
            "evidence",
            about_sample,
        ),
        (
            "publication",
            "A thread a tenth as long",
            "PublishService/GetPublication",
            pb.GetPublicationResponse,
            "explain",
            about_thread,
        ),
        ("status", "The status", "OperatorService/GetStatus", operator_pb2.GetStatusResponse, "status", None),
    ]
    for name, what, method, kind, command, about in questions:
        yield from (
            case(name, what, door.name, partial(ask_wire, door, method, kind, about)) for door in WIRES
        )
        yield case(name, what, "cli", partial(ask_command, command, about))
    for name, what, path, question in PAGES:
        yield case(name, what, "console", partial(ask_console, path, question))
