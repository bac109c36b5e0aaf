"""The tools of `pubtx mcp`, called over stdio as an agent's host does."""

import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from outbox import running
from wide_publishing import FILE, POST, SINGLES
from wide_site import TEAM, Json, require
from wide_trial import Case, Feature, Trial


class Agent:
    def __init__(self, trial: Trial, process: subprocess.Popen[str]) -> None:
        self.trial, self.process = trial, process
        host = {"name": "wide", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": host})
        self.send({"method": "notifications/initialized"})
        self.ask("tools/list", {})
        trial.restart()

    def send(self, message: Json) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def ask(self, method: str, params: Json) -> Json:
        assert self.process.stdout
        with self.trial.timed():
            self.send({"id": next(self.trial.serial), "method": method, "params": params})
            line = self.process.stdout.readline()
        require('"result"' in line, f"{method}: {line}")
        return dict(json.loads(line)["result"])

    def call(self, tool: str, **arguments: object) -> Json:
        """As it is told to, it repeats a call that is still working."""
        while True:
            answer = self.ask("tools/call", {"name": tool, "arguments": arguments})["structuredContent"]
            if answer["outcome"] != "working":
                require(answer["outcome"] in ("published", "withdrawn"), answer["summary"])
                return dict(answer)

    def create(self, operation: str, **arguments: object) -> Json:
        return self.call(
            f"media_{operation}", account="alice", params={"board": self.trial.board}, **arguments
        )

    def thread(self, posts: list[Json]) -> Json:
        return self.create("post", payloads=[each["payload"] for each in posts])


def post(trial: Trial, agent: Agent) -> None:
    request = trial.post(trial.size)
    agent.create("post", payload=request["payload"])
    trial.expect([request])


def singles(trial: Trial, agent: Agent) -> None:
    posts, receipt = trial.posts(), ""
    for each in posts:
        receipt = agent.create("post", payload=each["payload"], previous=receipt)["receipt"]
    trial.expect(posts)


def thread(trial: Trial, agent: Agent) -> None:
    posts = trial.posts()
    agent.thread(posts)
    trial.expect(posts)


def file(trial: Trial, agent: Agent) -> None:
    path = trial.file(trial.size * 1000)
    agent.create("image", files={"file": path.name})
    trial.expect_files([path])


def amend(trial: Trial, agent: Agent) -> None:
    answer, amendments = agent.thread(trial.posts()), trial.posts()
    trial.restart()
    for item, amendment in zip(answer.get("items") or [answer], amendments, strict=True):
        agent.call("pubtx_amend", receipt=item["receipt"], payload=amendment["payload"])
    trial.expect(amendments)


def take_down(trial: Trial, agent: Agent) -> None:
    receipt = agent.thread(trial.posts())["receipt"]
    trial.restart()
    agent.call("pubtx_withdraw", receipt=receipt)
    trial.expect([])


def with_agent(work: Callable[[Trial, Agent], None], trial: Trial) -> None:
    command = [trial.site.tools.binary, "mcp", "--files", trial.folder]
    with running(
        *map(str, command), env=trial.site.variables(TEAM), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        work(trial, Agent(trial, process))


def cases() -> Iterator[Case]:
    # One call takes at most 50 payloads.
    for feature, work in [
        (POST, post),
        (SINGLES, singles),
        (Feature("thread", "Each post after the last", 5, "posts", most=50), thread),
        (FILE, file),
        (Feature("amend", "Amending each post", 5, "posts", most=50), amend),
        (Feature("take-down", "Withdrawing a thread", 5, "posts", most=50), take_down),
    ]:
        yield Case(feature, "mcp", partial(with_agent, work))
