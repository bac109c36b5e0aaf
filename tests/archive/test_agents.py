"""`pubtx mcp` through the official SDK's client. Judged by what the provider holds."""

import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from itertools import count
from threading import Event

import jsonschema
import pytest
from anyio.from_thread import start_blocking_portal
from board import LOSE_RESPONSE, MAX_TITLE, RULES, Board, standing, unstarted_pubtx
from conftest import PROJECT, until
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from test_guides import ask, blocks, commands, running, user_folder

pubtx = pytest.fixture(unstarted_pubtx)
folder = pytest.fixture(user_folder)
PAGE = "docs/agents.md"
# The SDK's mode that leads to each.
REVISIONS = {"2025-11-25": "legacy", "2026-07-28": "auto"}
OWN_TOOLS = ["pubtx_status", "pubtx_amend", "pubtx_withdraw"]
AUTHOR = 'accounts = ["news/alice"]'
REPLY = f"""
[operations.reply]
description = "Answers in a topic"
example = {{ params = {{ forum = "general", topic = "1" }}, payload = '{{"text": "$TEXT"}}' }}
marker.field = "/marker"
lookup = {{ path = "/posts", items = "/items", single_page = true, lag = "10ms" }}
read_back = {{ path = "/posts/{{id}}", account = "/author", compare = [{{ sent = "/text", read = "/text" }}] }}

[operations.reply.create]
method = "POST"
path = "/posts?forum={{params.forum}}&topic={{params.topic}}"
timeout = "60s"
settle = "100ms"
id = "/id"
{RULES}
"""
HERE = {"forum": "general", "topic": "1"}


class Agent:
    """One `pubtx mcp` process, and the SDK's client of it."""

    def __init__(self, portal, client, pid_file):
        self.portal, self.client, self.pid_file = portal, client, pid_file

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def call(self, tool, **arguments):
        """The structured result, with the text. As it is told, it repeats a call that is still working."""

        def at_rest():
            result = self.portal.call(self.client.call_tool, tool, arguments)
            answer = result.structured_content
            return (answer["outcome"] != "working" or answer["recorded"] is False) and result

        result = until(at_rest)
        answer, [content] = result.structured_content, result.content
        # The SDK checks only the results that are no errors.
        jsonschema.validate(answer, self.tools()["pubtx_status"].output_schema)
        assert result.is_error == (answer["outcome"] == "refused")
        assert answer["summary"] in content.text and answer["next_step"] in content.text
        return answer | {"text": content.text}

    def post(self, text, **more):
        return self.call("news_post", payload={"text": text}, **more)

    def reply(self, text, params=HERE, **more):
        return self.call("news_reply", params=params, payload={"text": text}, **more)

    def die(self):
        pid = int(self.pid_file.read_text())
        os.kill(pid, signal.SIGKILL)
        until(lambda: not os.path.exists(f"/proc/{pid}"))


@pytest.fixture
def connect(pubtx):
    with ExitStack() as stack:
        portal, numbers = stack.enter_context(start_blocking_portal()), count()

        def connect(*flags, caller="author", revision="2026-07-28", variables=None, command=("pubtx", "mcp")):
            pid_file = pubtx.folder / f"mcp-{next(numbers)}.pid"
            program = StdioServerParameters(
                command="sh",
                args=["-c", 'echo $$ >"$0" && exec "$@"', str(pid_file), *command, *flags],
                env=pubtx.variables(caller) if variables is None else variables,
                cwd=pubtx.folder,
            )
            client = Client(stdio_client(program, sys.stderr), mode=REVISIONS[revision])
            stack.enter_context(portal.wrap_async_context_manager(client))
            assert client.protocol_version == revision
            return Agent(portal, client, pid_file)

        yield connect


def started(pubtx):
    callers = {"author": AUTHOR, "editor": 'accounts = ["*/*"], operator = true, payloads = true'}
    return pubtx.start(callers=callers, operations=REPLY)


def told(answer):
    return answer["recorded"], answer["outcome"]


def refuse_post(pubtx, text):
    news = pubtx.news
    quoted = f'"{text}"'.encode()  # a marker's hex digits can spell a short word
    news.fault = lambda method, _: 422 if method == "POST" and quoted in news.writes[-1][2] else None


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_post_from_its_create_to_its_withdrawal(pubtx, connect, revision):
    news, agent = started(pubtx).news, connect(revision=revision)
    tools = agent.tools()
    assert list(tools) == ["news_post", "news_reply", *OWN_TOOLS]
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        jsonschema.Draft202012Validator.check_schema(tool.output_schema)
        assert tool.output_schema == tools["pubtx_status"].output_schema
    jsonschema.validate({"params": HERE, "payload": {"text": "x"}}, tools["news_reply"].input_schema)
    assert "Answers in a topic" in tools["news_reply"].description
    assert "previous" in agent.client.instructions

    first = agent.post("one")
    receipt = first["receipt"]
    assert told(first) == (True, "published")
    assert first["outputs"] == {"id": "1", "url": news.posts["1"]["url"]}
    assert agent.post("one") == agent.call("pubtx_status", receipt=receipt) == first
    # Models also give an object as its text, and fill in what they could leave out.
    assert agent.call("news_post", payload='{ "text": "one" }', previous="", payloads=[]) == first

    for previous in None, "tx_made_up":
        shown = agent.post("two", previous=previous)
        assert (shown["recorded"], shown["receipt"]) == (False, receipt)
        assert '{"text":"one"}' in shown["text"] and receipt in shown["next_step"]
    assert news.texts() == ["one"]
    # Equal text can be a second intent.
    second = agent.post("one", previous=receipt)
    assert agent.post("one", previous=receipt) == second
    assert news.texts() == ["one", "one"]

    for text in "mended", "mended", "other", "mended":
        assert told(agent.call("pubtx_amend", receipt=receipt, payload={"text": text})) == (True, "published")
        assert news.texts() == sorted([text, "one"])
    for _ in range(2):
        assert agent.call("pubtx_withdraw", receipt=receipt)["recorded"]
    assert agent.call("pubtx_status", receipt=receipt)["outcome"] == "withdrawn"
    assert list(news.posts) == [second["outputs"]["id"]]
    assert [write[0] for write in news.writes] == ["POST"] * 2 + ["PATCH"] * 3 + ["DELETE"]


def test_every_kind_of_answer_fits_the_schema(pubtx, connect):
    """`Agent.call` validates each."""
    started(pubtx)
    agent = connect()
    refuse_post(pubtx, "bad")
    assert told(agent.call("pubtx_status")) == (False, "refused")
    assert told(agent.post("bad")) == (True, "not_published")
    part = agent.call("news_post", payloads=[{"text": text} for text in ("a", "bad", "c")])
    assert told(part) == (True, "unconfirmed")
    cut = {"text": "good", "title": "!" * (MAX_TITLE + 1)}
    assert told(agent.call("news_post", payload=cut, previous=part["receipt"])) == (True, "held")
    assert told(agent.post("another")) == (False, "held")


def test_with_no_server_the_next_process_finishes_what_a_killed_one_began(pubtx, connect):
    pubtx.configure(callers={"author": AUTHOR}, operations=REPLY)
    secrets = {"TOKEN_author": "long-token-of-the-author", "ALICE": "secret-of-alice"}

    def serverless():
        return connect("--config", "pubtx.toml", variables=secrets)

    call_and_die(serverless(), pubtx.news, "We are back")
    agent = serverless()
    assert not agent.reply("We're back")["recorded"]
    assert told(agent.reply("We are back")) == (True, "published")
    assert (pubtx.news.texts(), len(pubtx.news.writes)) == (["We are back"], 1)


class PlainTool:
    """Passes each call on to the provider, and never retries by itself."""

    def __init__(self, board):
        self.board = board

    def reply(self, text, params=HERE, previous=None):
        with closing(HTTPConnection("127.0.0.1", self.board.server_port)) as connection:
            body = json.dumps({"text": text} | params)
            connection.request("POST", "/posts", body, {"Authorization": "Bearer secret-of-alice"})
            return {"receipt": json.load(connection.getresponse())["id"]}

    def die(self):
        """It has no state, so its death is only the answer that is lost."""


def call_and_die(tool, board, text):
    """The tool is killed once the provider has the request, and before that answers."""
    died = Event()

    def kill(method, _):
        if method == "POST" and not died.is_set():
            tool.die()
            died.set()
            return LOSE_RESPONSE

    board.fault = kill
    with suppress(MCPError, ConnectionError):
        tool.reply(text)
    until(died.is_set)


def at_once(*tools):
    with ThreadPoolExecutor(len(tools)) as pool:
        list(pool.map(lambda tool, text: tool.reply(text), tools, ["We are back", "We're back"]))


# Each returns how many posts it meant. An answer that it ignores has timed out, or has shown it its post.
def repeats(new_tool, _):
    tool = new_tool()
    for _ in range(3):
        tool.reply("We are back")
    return 1


def rewords(new_tool, _):
    tool = new_tool()
    for text in "We are back", "We're back", "Back again":
        tool.reply(text)
    return 1


def races_two_calls(new_tool, _):
    at_once(*[new_tool()] * 2)
    return 1


def races_two_processes(new_tool, _):
    at_once(new_tool(), new_tool())
    return 1


def dies(new_tool, board):
    call_and_die(new_tool(), board, "We are back")
    new_tool().reply("We're back")
    return 1


def returns_from_a_checkpoint(new_tool, _):
    checkpoint = new_tool().reply("We are down")["receipt"]
    for text in "We are back", "We are back", "We're back":
        new_tool().reply(text, previous=checkpoint)
    return 2


def insists(new_tool, _):
    tool = new_tool()
    tool.reply("We are back")
    shown = tool.reply("We're back")
    if shown.get("recorded") is False:
        tool.reply("We're back", previous=shown["receipt"])
    return 1


def changes_a_param(new_tool, _):
    tool = new_tool()
    for topic in "1", "2":
        tool.reply("We are back", HERE | {"topic": topic})
    return 1


SCRIPTS = {
    "Repeats twice": repeats,
    "Rewords twice": rewords,
    "Races two calls": races_two_calls,
    "Races two processes": races_two_processes,
    "Dies in mid-call, then rewords": dies,
    "Returns twice from a checkpoint": returns_from_a_checkpoint,
    "Is shown its post, and insists": insists,
    "Retries with other params": changes_a_param,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_duplicates_are_as_many_as_the_manual_says(pubtx, connect, name):
    with Board() as board:
        meant = SCRIPTS[name](lambda: PlainTool(board), board)
        plain = len(board.posts) - meant

    SCRIPTS[name](connect, started(pubtx).news)
    for transaction in pubtx.call("ListTransactions")["transactions"]:
        assert standing(pubtx.settled(transaction)) == "VERIFIED"
    duplicates = len(pubtx.news.posts) - meant
    assert duplicates == (1 if SCRIPTS[name] in (insists, changes_a_param) else 0)
    assert f"| {name} | {plain} | {duplicates} |" in (PROJECT / PAGE).read_text()


def test_the_guide(folder, connect):
    [host], [dialogue] = blocks(PAGE, "json"), blocks(PAGE, "text")
    assert len((commands(PAGE) + host + dialogue).splitlines()) < 25
    with running(commands(PAGE), folder):
        entry = json.loads(host.replace("/srv/pubtx", str(folder)))["mcpServers"]["pubtx"]
        agent = connect(command=[entry["command"], *entry["args"]], variables={})

        for tool, arguments, excerpts in re.findall(
            r"^> (\w+) (.*)\n((?:[^>].*\n)+)", dialogue, re.MULTILINE
        ):
            text = agent.call(tool, **json.loads(arguments))["text"]
            for excerpt in excerpts.splitlines():
                assert re.search(".*".join(map(re.escape, excerpt.split("…"))), text), text
        assert ask("http://127.0.0.1:8080/_mock/posts").decode().count("back") == 1
