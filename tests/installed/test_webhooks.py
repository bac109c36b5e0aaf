"""Outcomes, as a receiver of Standard Webhooks gets them."""

import hmac
import json
import signal
import subprocess
import threading
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from board import Loopback, Pubtx, path_of, unstarted_pubtx
from conftest import PROJECT, until

pubtx = pytest.fixture(unstarted_pubtx)
SECRET = "whsec_" + b64encode(bytes(range(200, 232))).decode()


class Receiver(Loopback):
    """`status` gives its answer to an event, or `None` for none."""

    def __init__(self):
        self.tries, self.taken, self.status = [], [], lambda event: 200
        super().__init__()

    def answer(self, method, path, headers, body):
        with self.lock:
            event = json.loads(body) | {"path": path, "headers": headers, "body": body}
            self.tries.append(event)
            if (status := self.status(event)) == 200:
                self.taken.append(event)
            return status and (status, {})

    def seen(self, path="/all"):
        events = [event for event in self.taken if event["path"] == path]
        return [(event["data"]["publishIntentId"], event["type"].split(".")[1]) for event in events]

    def names(self, path="/all"):
        return [name for name, _ in self.seen(path)]

    def hook(self, name="all", more="", path=None):
        url = self.url + (path or f"/{name}")
        return f'[webhooks.{name}]\nurl = "{url}"\nsecret.file = "hook.secret"\n{more}\n'


@pytest.fixture
def receiver(tmp_path):
    (tmp_path / "hook.secret").write_text(SECRET + "\n")
    with Receiver() as receiver:
        yield receiver


def feed(pubtx, length):
    with pubtx.open(path_of("WatchOutcomes"), b'{"fromStart": true}') as response:
        outcomes = islice((line for line in map(json.loads, response) if "transaction" in line), length)
        return [
            (one["transaction"]["publishIntentId"], one["state"].removeprefix("STATE_").lower())
            for one in outcomes
        ]


def test_events_are_signed_and_follow_the_feed(pubtx, receiver):
    began = int(time.time())
    pubtx.start(top=receiver.hook(path="/in/?team=a%20b"), bob="approval = true")
    pubtx.publish("één", payload={"text": "confidential"})
    held = pubtx.publish("held", "news/bob")
    pubtx.cli("approve", held["publishTransactionId"], "--note", "x", "--yes")
    pubtx.settled(held)
    pubtx.news.fault = lambda method, path: 422
    pubtx.publish("refused")
    until(lambda: len(receiver.taken) == 4)
    expected = [("één", "verified"), ("held", "deferred"), ("held", "verified"), ("refused", "failed")]
    assert receiver.seen("/in/?team=a%20b") == feed(pubtx, 4) == expected
    for event in receiver.taken:
        name, stamp = event["headers"]["webhook-id"], event["headers"]["webhook-timestamp"]
        signed = f"{name}.{stamp}.".encode() + event["body"]
        signature = b64encode(hmac.digest(b64decode(SECRET.removeprefix("whsec_")), signed, "sha256"))
        assert f"v1,{signature.decode()}" in event["headers"]["webhook-signature"].split()
        assert began <= int(stamp) <= time.time() and "." not in name
        assert event["headers"]["Content-Type"] == "application/json"
        assert b"confidential" not in event["body"]
    assert len({event["headers"]["webhook-id"] for event in receiver.taken}) == 4
    assert SECRET[6:] not in pubtx.log.read_text()


def test_nothing_is_lost_to_a_failing_receiver_and_a_crash(pubtx, receiver):
    pubtx.start(top=receiver.hook())
    pubtx.publish("first")
    until(lambda: receiver.taken)
    failures = iter([500, None, 302, 410])
    receiver.status = lambda event: next(failures, 401)
    for name in "second", "third":
        pubtx.publish(name)
    until(lambda: len(receiver.tries) >= 5)
    until(lambda: pubtx.metric("pubtx_webhook_backlog", webhook="all") == 2)
    assert pubtx.metric("pubtx_webhook_lag_seconds", webhook="all") > 0
    pubtx.process.kill()
    pubtx.start().publish("fourth")
    receiver.status = lambda event: 200
    until(lambda: "fourth" in receiver.names())
    assert receiver.names() == ["first", "second", "third", "fourth"]
    tries = [event for event in receiver.tries if event["data"]["publishIntentId"] == "second"]
    assert len({event["headers"]["webhook-id"] for event in tries}) == 1
    until(lambda: pubtx.metric("pubtx_webhook_lag_seconds", webhook="all") == 0)
    assert pubtx.metric("pubtx_webhook_backlog", webhook="all") == 0


def test_a_restart_repeats_at_most_the_event_under_way(pubtx, receiver):
    names, may_answer = [f"post{number}" for number in range(8)], threading.Event()
    receiver.status = lambda event: 503
    pubtx.start(top=receiver.hook(), lease="1s")
    for name in names:
        pubtx.publish(name)
    pubtx.start()  # It now reads them as one page.
    receiver.status = lambda event: (len(receiver.taken) < 6 or may_answer.wait(180)) and 200
    until(lambda: receiver.tries and receiver.tries[-1]["data"]["publishIntentId"] == names[6])
    pubtx.stop()
    may_answer.set()
    pubtx.start()
    until(lambda: names[-1] in receiver.names())
    assert receiver.names() == names[:7] + names[6:]


def test_several_go_at_once_and_a_failing_one_keeps_its_place(pubtx, receiver):
    names = [f"post{number}" for number in range(6)]
    receiver.status = lambda event: 503 if event["data"]["publishIntentId"] == "post1" else 200
    pubtx.start(top=receiver.hook(more="concurrency = 4"))
    for name in names:
        pubtx.publish(name)
    until(lambda: len(receiver.taken) == 4 and pubtx.metric("pubtx_webhook_backlog", webhook="all") == 5)
    assert sorted(receiver.names()) == ["post0", "post2", "post3", "post4"]
    pubtx.process.kill()
    receiver.status = lambda event: 200
    pubtx.start()
    until(lambda: set(receiver.names()) == set(names))
    assert receiver.names().count("post0") == 1


def test_a_clean_stop_hands_over_at_once(pubtx, receiver):
    pubtx.start(top=receiver.hook(), lease="60m").publish("before")
    until(lambda: receiver.taken)
    pubtx.start().publish("after")
    until(lambda: "after" in receiver.names())


def test_filters_choose_and_one_receiver_stops_no_other(pubtx, receiver):
    filters = {
        "held": 'only = "held"',
        "final": 'only = "final"',
        "blog": 'providers = ["blog"]',
        "editor": 'callers = ["editor"]',
        "down": "",
    }
    receiver.status = lambda event: 503 if event["path"] == "/down" else 200
    pubtx.start(top="".join(map(receiver.hook, filters, filters.values())), bob="approval = true")
    for round in "12":
        pubtx.publish(f"held{round}", "news/bob")
        pubtx.publish(f"blog{round}", "blog/alice")
        pubtx.publish(f"editor{round}", caller="editor")
    until(lambda: len(receiver.taken) >= 10)
    for name in "held", "blog", "editor":
        assert receiver.names(f"/{name}") == [f"{name}1", f"{name}2"]
    assert receiver.names("/final") == ["blog1", "editor1", "blog2", "editor2"]


def test_a_webhook_that_a_reload_adds_starts_with_what_follows(pubtx, receiver):
    pubtx.start().publish("before")
    pubtx.configure(top=receiver.hook())
    loaded = pubtx.call("GetStatus")["configLoadTime"]
    pubtx.process.send_signal(signal.SIGHUP)
    until(lambda: pubtx.call("GetStatus")["configLoadTime"] != loaded)
    pubtx.publish("after")
    until(lambda: receiver.taken)
    assert receiver.names() == ["after"]


def test_an_event_does_not_quote_the_payload_from_a_refusal(pubtx, receiver):
    pubtx.news.fault = lambda method, path: 422
    pubtx.start(top=receiver.hook()).publish("one", payload={"text": "confidential"})
    assert b"confidential" not in until(lambda: receiver.taken)[0]["body"]


@pytest.fixture
def postgres():
    command = [PROJECT / "tests/servers/with-postgres", "sh", "-c", "echo $PUBTX_POSTGRES; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        yield cluster.stdout.readline().strip() + "/postgres"


def test_two_replicas_deliver_once_and_take_over(postgres, pubtx, receiver, tmp_path, request):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/hook.secret").write_text(SECRET)
    other = Pubtx(tmp_path / "other", pubtx.news, pubtx.blog)
    request.addfinalizer(other.stop)
    replicas = [one.start(top=receiver.hook(), ledger=postgres, lease="60s") for one in (pubtx, other)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: replicas[number % 2].publish(f"post{number}"), range(30)))
    until(lambda: len(receiver.taken) >= 30)
    until(lambda: other.metric("pubtx_webhook_backlog") == 0)
    pubtx.stop()
    other.publish("last")
    until(lambda: "last" in receiver.names())
    assert receiver.seen() == feed(other, 31)
    assert len(pubtx.news.writes) == 31
