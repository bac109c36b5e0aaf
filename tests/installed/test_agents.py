"""`pubtx mcp` through the official SDK's client, and a caller's rights. Judged by what the provider holds."""

import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from http.client import HTTPConnection
from itertools import count
from threading import Event

import jsonschema
import pytest
from anyio.from_thread import start_blocking_portal
from board import LOSE_RESPONSE, MAX_TITLE, RULES, Board, intent, named, standing, unstarted_pubtx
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


def started(pubtx, author=AUTHOR, **settings):
    callers = {"author": author, "editor": 'accounts = ["*/*"], operator = true, payloads = true'}
    return pubtx.start(callers=callers, operations=REPLY, **settings)


def told(answer):
    return answer["recorded"], answer["outcome"]


def refused(answer, words):
    return told(answer) == (False, "refused") and words in answer["summary"]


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


def test_a_careless_call_does_nothing_and_says_why(pubtx, connect):
    theirs = started(pubtx, 'accounts = ["news/*"]').publish("theirs", caller="editor")
    agent, post = connect(), {"account": "alice", "payload": {"text": "x"}}
    assert agent.tools()["news_post"].input_schema["properties"]["account"]["enum"] == ["alice", "bob"]
    for tool, arguments, words in [
        ("news_post", {"payload": {"text": "x"}}, "account"),
        ("news_post", post | {"account": "carol"}, "carol"),
        ("news_post", {"account": "alice"}, "payload"),
        ("news_post", post | {"text": "x"}, "text"),
        ("news_post", post | {"payload": "just words"}, "payload"),
        ("news_post", post | {"payload": {"text": "x", "number": 10**30}}, "number"),
        ("news_post", post | {"payloads": [{"text": "y"}]}, "payloads"),
        ("news_post", {"account": "alice", "payloads": [{"text": "y"}] * 51}, "50"),
        ("news_post", post | {"previous": theirs["publishTransactionId"]}, "previous"),
        ("news_reply", post | {"params": {"forum": "general"}}, "topic"),
        ("blog_post", post, "blog_post"),
        ("pubtx_withdraw", {"receipt": theirs["publishTransactionId"]}, ""),
        ("pubtx_status", {}, "receipt"),
    ]:
        assert refused(agent.call(tool, **arguments), words), arguments
    assert (len(pubtx.news.writes), pubtx.blog.writes) == (1, [])


def test_several_payloads_go_out_in_order_and_stop_at_a_failure(pubtx, connect):
    news, agent = started(pubtx).news, connect()

    def post(*texts, **more):
        return agent.call("news_post", payloads=[{"text": text} for text in texts], **more)

    whole = post("c", "b", "a")
    assert told(whole) == (True, "published")
    assert [item["outputs"]["id"] for item in whole["items"]] == ["1", "2", "3"]
    assert post("c", "b", "a") == agent.call("pubtx_status", receipt=whole["receipt"]) == whole
    assert not post("c", "b")["recorded"]

    refuse_post(pubtx, "bad")
    part = post("d", "bad", "f", previous=whole["receipt"])
    assert told(part) == (True, "unconfirmed")
    assert [item["outcome"] for item in part["items"]] == ["published", "not_published", "not_published"]
    assert "1 of 3 are published" in part["text"]
    assert post("d", "bad", "f", previous=whole["receipt"]) == part
    assert not post("d", "e", "f", previous=whole["receipt"])["recorded"]
    assert told(post("e", "f", previous=part["receipt"])) == (True, "published")
    assert [one["text"] for one in news.posts.values()] == list("cbadef")


def test_the_receipt_of_several_payloads_withdraws_them_all(pubtx, connect):
    news, agent = started(pubtx).news, connect()
    whole = agent.call("news_post", payloads=[{"text": text} for text in "abc"])
    for _ in range(2):
        assert told(agent.call("pubtx_withdraw", receipt=whole["receipt"])) == (True, "withdrawn")
    assert agent.call("pubtx_status", receipt=whole["receipt"])["outcome"] == "withdrawn"
    assert (news.texts(), [write[0] for write in news.writes]) == ([], ["POST"] * 3 + ["DELETE"] * 3)


def test_one_of_several_payloads_is_changed_by_its_own_receipt(pubtx, connect):
    news, agent = started(pubtx).news, connect()
    whole = agent.call("news_post", payloads=[{"text": "a"}, {"text": "b"}])
    last, mended = whole["items"][-1]["receipt"], {"text": "mended"}
    assert last == whole["receipt"] + "/last"
    assert refused(agent.call("pubtx_amend", receipt=whole["receipt"], payload=mended), "several payloads")
    assert told(agent.call("pubtx_amend", receipt=last, payload=mended)) == (True, "published")
    assert news.texts() == ["a", "mended"]
    assert told(agent.call("pubtx_withdraw", receipt=last)) == (True, "withdrawn")
    assert news.texts() == ["a"]


def test_an_unapproved_post_that_is_withdrawn_was_never_published(pubtx, connect):
    news, agent = started(pubtx, news="approval = true").news, connect()
    answer = agent.call("pubtx_withdraw", receipt=agent.post("one")["receipt"])
    assert told(answer) == (True, "not_published") and "never published" in answer["summary"]
    assert not news.writes


def test_a_number_is_one_place_however_it_is_spelled_and_null_is_none(pubtx, connect):
    news, agent = started(pubtx).news, connect()
    first = agent.reply("one", HERE | {"topic": 1})
    assert agent.reply("one", HERE | {"topic": 1.0}) == agent.reply("one", HERE | {"topic": "1"}) == first
    assert told(agent.reply("reworded", HERE | {"topic": 1.0})) == (False, "published")
    assert refused(agent.reply("one", HERE | {"topic": None}), "params.topic")
    assert news.texts() == ["one"]


def test_a_post_is_shown_as_amended(pubtx, connect):
    started(pubtx)
    agent = connect()
    receipt = agent.call("news_post", payload={"text": "frist", "title": "News"})["receipt"]
    for text in "fisrt", "first":
        agent.call("pubtx_amend", receipt=receipt, payload={"text": text})
    [shown] = agent.post("another")["items"]
    assert json.loads(shown["content"]) == {"text": "first", "title": "News"}


def test_a_rejected_post_needs_no_receipt_and_a_held_one_does(pubtx, connect):
    news, agent = started(pubtx).news, connect()
    refuse_post(pubtx, "bad")
    rejected = agent.post("bad")
    assert told(rejected) == (True, "not_published") and "422" in rejected["summary"]
    assert agent.post("bad") == rejected
    assert len(news.writes) == 1

    cut = {"text": "good", "title": "!" * (MAX_TITLE + 1)}
    held = agent.call("news_post", payload=cut)
    assert told(held) == (True, "held") and "Do not send it again" in held["next_step"]
    assert agent.call("news_post", payload=cut) == agent.call("pubtx_status", receipt=held["receipt"]) == held
    assert told(agent.post("good, with no title")) == (False, "held")
    assert news.texts() == ["good"]


def test_files_come_only_from_the_folder(pubtx, connect):
    images, folder = started(pubtx).news.held["images"], pubtx.folder / "out"
    folder.mkdir()
    (folder / "chart.png").write_bytes(b"a chart")
    (private := pubtx.folder / "out-private.png").write_bytes(b"private")
    (folder / "link.png").symlink_to(private)
    (folder / "up").symlink_to(pubtx.folder)

    def upload(agent, path, **more):
        return agent.call("news_image", files={"file": path}, **more)

    without, agent = connect(), connect("--files", "out")
    assert "news_image" in agent.tools().keys() - without.tools().keys()
    assert refused(upload(without, "out/chart.png"), "no tool")
    assert refused(without.post("x", files={"file": "out/chart.png"}), "no folder")
    for path in str(private), f"../{private.name}", "link.png", f"up/{private.name}", "missing.png", ".":
        assert refused(upload(agent, path), "is no file in"), path
    assert not images

    first = upload(agent, "chart.png")
    assert told(first) == (True, "published")
    assert upload(agent, str(folder / "chart.png")) == first
    (folder / "chart.png").write_bytes(b"another chart")
    shown = upload(agent, "chart.png")
    assert not shown["recorded"] and "chart.png" in shown["text"]
    assert upload(agent, "chart.png", previous=first["receipt"])["recorded"]
    digests = [sha256(content).hexdigest() for content in (b"a chart", b"another chart")]
    assert [image["sha256"] for image in images.values()] == digests


def test_with_no_server_the_next_process_finishes_what_a_killed_one_began(pubtx, connect):
    pubtx.configure(callers={"author": AUTHOR}, operations=REPLY)
    secrets = {"TOKEN_author": "long-token-of-the-author", "ALICE": "secret-of-alice", "BOB": "secret-of-bob"}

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


def test_list_operations_says_what_each_caller_may_publish(pubtx):
    def listed(caller):
        answer = pubtx.call("ListOperations", {}, caller)
        assert answer["caller"] == caller
        return {f"{one['provider']}/{one['operation']}": one for one in answer["operations"]}

    pubtx.start(operations=REPLY)
    names = ["blob", "image", "post", "reply"]
    assert list(listed("author")) == [f"{provider}/{name}" for provider in ("blog", "news") for name in names]
    assert listed("viewer") == {}
    assert pubtx.refusal("ListOperations", {}, None) == (401, "TOKEN_REFUSED")
    [_, image, post, _] = listed("stranger").values()
    assert (image["files"], image["canAmend"], image["canWithdraw"]) == (["file"], False, False)
    assert (post["outputs"], post["canAmend"], post["canWithdraw"]) == (["url"], True, True)
    assert listed("stranger")["blog/reply"] == {
        "provider": "blog",
        "operation": "reply",
        "description": "Answers in a topic",
        "targetAccounts": ["alice", "bob"],
        "takesStoredAccounts": False,
        "params": [{"name": name, "allowedValues": [], "example": value} for name, value in HERE.items()],
        "files": [],
        "examplePayload": '{"text": "$TEXT"}',
        "canAmend": False,
        "canWithdraw": False,
        "outputs": [],
    }


def rights(topics):
    return f'{AUTHOR}, operations = {{ reply = {{ forum = "general", topic = {json.dumps(topics)} }} }}'


def test_rights_by_operation_and_param(pubtx, connect):
    news, agent = started(pubtx, rights(["1", "2"])).news, connect()
    assert list(agent.tools()) == ["news_reply", *OWN_TOOLS]
    params = agent.tools()["news_reply"].input_schema["properties"]["params"]["properties"]
    assert (params["forum"]["enum"], params["topic"]["enum"]) == (["general"], ["1", "2"])
    assert refused(agent.post("x"), "no tool")
    assert refused(agent.reply("x", HERE | {"topic": "3"}), "params.topic")

    allowed = intent("allowed", operation="reply", params=HERE)
    for field, request in {
        "operation": intent("x"),
        "params.topic": intent("x", operation="reply", params=HERE | {"topic": "3"}),
        "params.forum": intent("x", operation="reply", params={"topic": "1"}),
    }.items():
        status, [message] = pubtx.send("Publish", request, "author")
        error = message["error"]
        assert (status, error["reason"], error["metadata"]["field"]) == (
            403,
            "OPERATION_NOT_PERMITTED",
            field,
        )
        batch = {"requests": [one | {"wait": None} for one in (allowed, request)]}
        assert pubtx.refusal("BatchPublish", batch, "author") == (403, "OPERATION_NOT_PERMITTED")
    assert pubtx.call("ListTransactions")["transactions"] == []
    assert told(agent.reply("yes", HERE | {"topic": "2"})) == (True, "published")
    assert news.texts() == ["yes"]


def test_a_right_that_is_lost_stops_a_scheduled_send(pubtx, connect):
    news, agent = started(pubtx, rights(["1", "2"])).news, connect()
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    later = {"operation": "reply", "sendAfterTime": tomorrow, "wait": "0s"}
    lost, kept = (pubtx.publish(topic, params=HERE | {"topic": topic}, **later) for topic in ("1", "2"))

    config = pubtx.folder / "pubtx.toml"
    config.write_text(config.read_text().replace(rights(["1", "2"]), rights(["2"])))
    pubtx.process.send_signal(signal.SIGHUP)
    until(lambda: '["2"]' in json.dumps(agent.tools()["news_reply"].input_schema))
    assert refused(agent.reply("x"), "params.topic")
    for one in lost, kept:
        pubtx.call("MoveTransaction", named(one), "author")
    assert [standing(pubtx.settled(one)) for one in (lost, kept)] == [
        "DEFERRED CALLER_NOT_PERMITTED",
        "VERIFIED",
    ]
    assert news.texts() == ["2"]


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
