"""The paths whose cost is best judged against another's."""

import csv
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from outbox import TimedProvider, until
from wide_doors import CommandLine, Grpc
from wide_site import KEY, Json, require, require_same
from wide_trial import Trial

DELAY_MS = 50
# A child's peak memory starts at its parent's size, so a parent that is smaller than pubtx starts it.
MEASURING_PEAK = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file: print(usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))"""


@dataclass(frozen=True)
class Row:
    what: str
    unit: str
    figure: float
    against: float | None = None


# It starts a new site for a trial, and scales the size.
NewTrial = Callable[[int], Trial]


def write_rows(trial: Trial, posts: list[Json]) -> list[str]:
    """Returns the arguments that apply them."""
    with (trial.folder / "rows.csv").open("w", newline="") as file:
        rows = ([post["publishIntentId"], post["payload"]["text"]] for post in posts)
        csv.writer(file).writerows([["intent", "payload.text"], *rows])
    return [
        "apply",
        "rows.csv",
        "--to",
        "media/alice",
        "--operation",
        "post",
        "--param",
        f"board={trial.board}",
    ]


def large_sheet(new: NewTrial) -> Iterator[Row]:
    trial = new(100_000)
    posts = [trial.post(trial.random.randrange(100, 190)) for _ in range(trial.size)]
    door, peak = CommandLine(trial), trial.folder / "peak"
    door.launcher = [sys.executable, "-IS", "-c", MEASURING_PEAK, peak]

    def apply(*flags: str) -> tuple[float, float, float]:
        arguments, before = write_rows(trial, posts), trial.site.cpu_seconds()
        trial.restart()
        door.run(*arguments, *flags)
        cpu = trial.site.cpu_seconds() - before
        trial.expect(posts)
        return int(peak.read_text()) / 1024, cpu, trial.seconds

    runs = {f"`apply` of {trial.size:,} rows": apply(), "Its rerun": apply()}
    trial.random.choice(posts)["payload"] = {"text": trial.text(150)}
    runs["With one row edited"] = apply("--amend")
    require(trial.site.mock.received(trial.board, "change") == 1, "more than one row was amended")
    first = next(iter(runs.values()))
    for what, run in runs.items():
        against, (_, cpu, seconds) = (
            ("", (None,) * 3) if run is first else (", against the first run's", first)
        )
        yield Row(f"{what}: the command's peak memory", "MiB", run[0])
        yield Row(f"{what}: the server's CPU{against}", "s", run[1], cpu)
        yield Row(f"{what}: time{against}", "s", run[2], seconds)


def slow_withdrawal(new: NewTrial) -> Iterator[Row]:
    trial = new(100)
    slow = [{"slow_response": {"ms": DELAY_MS}}]
    trial.site.mock.script(trial.board, first_tries=slow, reads=slow * 10 * trial.size)
    door, posts = CommandLine(trial), trial.posts()
    arguments = write_rows(trial, posts)
    door.run(*arguments)
    trial.expect(posts)
    publishing = trial.seconds
    trial.restart()
    door.run(*arguments, "--withdraw")
    trial.expect([])
    what = f"Withdrawing {trial.size:,} rows at {DELAY_MS} ms a request, against publishing them"
    yield Row(what, "s", trial.seconds, publishing)


def queued_amendments(new: NewTrial) -> Iterator[Row]:
    def queue(trial: Trial) -> tuple[int, float, float]:
        wire, subject = Grpc(trial), trial.post()
        wire.publish(subject)
        amendments, before = [trial.amendment(subject) for _ in range(trial.size)], trial.site.cpu_seconds()
        trial.restart()
        wire.batch(amendments)
        cpu = trial.site.cpu_seconds() - before
        trial.expect(amendments[-1:])
        require(trial.site.mock.received(trial.board, "change") == trial.size, "not each was sent once")
        return trial.size, trial.seconds, cpu

    (few, few_seconds, few_cpu), (many, seconds, cpu) = queue(new(100)), queue(new(1000))
    what = f"{many:,} queued amendments of one subject, against {few:,}"
    yield Row(f"{what}: time", "s", seconds, few_seconds)
    yield Row(f"{what}: the server's CPU", "s", cpu, few_cpu)


class Receiver(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), SlowHook)
        self.resources: dict[str, str] = {}  # by webhook-id, since a delivery may be repeated


class SlowHook(TimedProvider):
    server: Receiver

    def do_POST(self) -> None:
        outcome = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(DELAY_MS / 1000)
        self.server.resources[self.headers["webhook-id"]] = outcome["data"]["providerResourceId"]
        self.send_response_only(204)
        self.end_headers()


def deliver(trial: Trial, setting: str, described: str) -> Row:
    site, posts = trial.site, trial.posts()
    receiver = site.stack.enter_context(Receiver())
    Thread(target=receiver.serve_forever, daemon=True).start()
    site.stack.callback(receiver.shutdown)
    (site.folder / "hook.secret").write_text(f"whsec_{KEY}")
    url = f"http://127.0.0.1:{receiver.server_port}"
    site.tables += f'[webhooks.slow]\nurl = "{url}"\nsecret.file = "hook.secret"\n{setting}\n'
    assert site.server
    began = time.monotonic()
    Grpc(trial).batch(posts)
    published, delivered = time.monotonic(), until(lambda: len(receiver.resources) >= trial.size)
    trial.expect(posts)
    held = (str(post["id"]) for post in site.mock.holdings(trial.board))
    require_same(receiver.resources.values(), held, "the deliveries")
    what = f"{trial.size:,} webhooks to a {DELAY_MS} ms receiver, {described}, against the publishing rate"
    return Row(what, "/s", trial.size / (delivered - began), trial.size / (published - began))


def webhooks(new: NewTrial) -> Iterator[Row]:
    yield deliver(new(5000), "concurrency = 64", "64 at once")


def webhooks_in_order(new: NewTrial) -> Iterator[Row]:
    yield deliver(new(50), "", "one at a time")


def too_many_steps(new: NewTrial) -> Iterator[Row]:
    trial = new(10_000)
    door, just_over = CommandLine(trial), 1001

    def refuse(steps: int) -> float:
        path = Path(trial.folder, "steps.toml")
        target = f'to = "media/alice"\noperation = "post"\nparams.board = "{trial.board}"'
        texts = (json.dumps(trial.text(150), ensure_ascii=False) for _ in range(steps))
        tables = (f"[steps.s{n}]\n{target}\npayload.text = {text}\n" for n, text in enumerate(texts))
        path.write_text("\n".join(['name = "long"', *tables]))
        trial.restart()
        said = door.run("apply", path, code=1).stderr
        require("1000" in said.replace(",", ""), f"it was refused for another cause: {said[-400:]}")
        trial.expect([])
        return trial.seconds

    steps = max(trial.size, just_over)
    yield Row(
        f"Refusing a file of {steps:,} steps, against {just_over:,}", "s", refuse(steps), refuse(just_over)
    )


TARGETS: dict[str, Callable[[NewTrial], Iterator[Row]]] = {
    "large-sheet": large_sheet,
    "slow-withdrawal": slow_withdrawal,
    "queued-amendments": queued_amendments,
    "webhooks": webhooks,
    "webhooks-in-order": webhooks_in_order,
    "too-many-steps": too_many_steps,
}
