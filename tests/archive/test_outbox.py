"""The outbox, on a real PostgreSQL. PUBTX_OUTBOX_ORDERS sets the size of the crash run."""

import json
import os
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from urllib.request import urlopen

import pytest
from conftest import PROJECT, run, until
from python_client import script, texts
from test_guides import blocks

ORDERS = int(os.environ.get("PUBTX_OUTBOX_ORDERS", "2000"))
PSQL = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1"]
NUMBERS = count()


def sql(url, statements):
    return run(*PSQL, url, input=statements).splitlines()


def new_database(cluster):
    name = f"db{next(NUMBERS)}"
    sql(cluster, f"CREATE DATABASE {name}")
    return f"{cluster}/{name}"


@contextmanager
def servers(name, *variables):
    """Runs a script of tests/servers, and gives these of the variables that it sets."""
    command = [PROJECT / "tests/servers" / name, "sh", "-c", 'printenv "$@"; cat', "-", *variables]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield [process.stdout.readline().strip() for _ in variables]


@pytest.fixture(scope="module")
def cluster():
    names = {"url": "PUBTX_POSTGRES_DIRECT", "pooler": "PUBTX_POSTGRES", "crash": "PUBTX_POSTGRES_RESTART"}
    with servers("with-pgbouncer", *names.values()) as values:
        yield dict(zip(names, values, strict=True))


def post(intent_id, text=None, **fields):
    """The provider `listed` ignores idempotency keys, so it shows every duplicate."""
    usual = {"provider": "listed", "targetAccount": "alice", "operation": "post", "params": {"board": "news"}}
    return {"publishIntentId": intent_id, "payload": {"text": text or intent_id}} | usual | fields


def insert(*requests):
    values = (each if isinstance(each, str) else json.dumps(each) for each in requests)
    return "".join(f"INSERT INTO pubtx_outbox (request) VALUES ($json${each}$json$);\n" for each in values)


class Shop:
    """A service's database, and the servers that read its outbox."""

    def __init__(self, url, folder, start):
        self.url, self.folder, self.start, self.logs = url, folder, start, []

    def sql(self, statements):
        return sql(self.url, statements)

    def create_table(self):
        self.sql(run("pubtx", "schema", "outbox"))

    def commit(self, *requests):
        self.sql(f"BEGIN; {insert(*requests)} COMMIT;")

    def configure(self, more="", replace=("", "")):
        config = self.folder / "pubtx.toml"
        config.write_text(config.read_text().replace(*replace) + more)

    def serve(self, **variables):
        self.logs.append(log := self.folder / f"serve-{len(self.logs)}.log")
        variables = os.environ | {"OUTBOX_DATABASE": self.url} | variables
        with log.open("w") as file:
            server = self.start("pubtx", "serve", stderr=file, env=variables)

        def addresses():
            assert server.poll() is None
            return re.search(r'.*"grpc":.*\n', log.read_text())

        self.address = json.loads(until(addresses)[0])["grpc"]
        return server

    def pubtx(self, *arguments):
        return run("pubtx", *arguments, "--server", self.address)

    def rows(self):
        rows = "SELECT id, outcome, transaction_id, outputs, error FROM pubtx_outbox ORDER BY id"
        return [json.loads(row) for row in self.sql(f"SELECT to_json(r) FROM ({rows}) r")]

    def outcomes(self):
        return [row["outcome"] for row in self.rows()]

    def settled(self):
        """The rows, once none is new or working."""
        busy = "SELECT 1 FROM pubtx_outbox WHERE outcome IS NULL OR outcome = 'working' LIMIT 1"
        until(lambda: not self.sql(busy))
        return self.rows()

    def settled_outcomes(self):
        return [row["outcome"] for row in self.settled()]


@pytest.fixture
def bare_shop(cluster, mock, start, tmp_path):
    """It has neither the table nor the config's section. A test that fails shows the warnings."""
    shop = Shop(new_database(cluster["url"]), tmp_path, start)
    shop.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    yield shop
    for log in shop.logs:
        print(*(line for line in log.read_text().splitlines() if '"INFO"' not in line), sep="\n")


@pytest.fixture
def shop(bare_shop):
    bare_shop.create_table()
    bare_shop.configure('[outboxes.shop]\nurl = { env = "OUTBOX_DATABASE" }\n')
    return bare_shop


def kill(server):
    server.kill()
    server.wait()


def place(url, orders, committed):
    """One connection of the service. After a crash it goes over its orders again, and places those it lacks."""
    statements = "".join(
        f"""BEGIN;
        WITH placed AS (INSERT INTO orders VALUES ({order}) ON CONFLICT DO NOTHING RETURNING id)
        INSERT INTO pubtx_outbox (request) SELECT '{json.dumps(post(f"order-{order}"))}' FROM placed;
        {"COMMIT" if order in committed else "ROLLBACK"};
        """
        for order in orders
    )

    def is_placed():
        result = subprocess.run([*PSQL, url], input=statements, capture_output=True, text=True, check=False)
        assert result.returncode in (0, 2), result.stderr  # 2 is a lost connection
        return result.returncode == 0

    until(is_placed)


def crash_run(shop, mock, orders, crashes):
    """Each crash has its share of the orders, and comes when a seeded part of those has reached a seeded stage."""
    seeded = random.Random(orders)
    committed = {order for order in range(orders) if seeded.random() < 0.8}
    stages = [
        lambda first: int(shop.sql(f"SELECT count(*) FROM orders WHERE id >= {first}")[0]),
        lambda first: int(
            shop.sql(f"""SELECT count(outcome) FROM pubtx_outbox
                WHERE substr(request->>'publishIntentId', 7)::int >= {first}""")[0]
        ),
        lambda first: sum(int(text.removeprefix("order-")) >= first for text in texts(mock)),
    ]
    with ThreadPoolExecutor(4) as connections:
        for turn, crash in enumerate(crashes):
            share = range(orders * turn // len(crashes), orders * (turn + 1) // len(crashes))
            stage, point = stages[turn % 3], seeded.randint(1, len(committed.intersection(share)) // 2)
            placing = [connections.submit(place, shop.url, share[n::4], committed) for n in range(4)]
            give_up = time.monotonic() + 600
            # With `until`'s pauses, the share would often be done before the crash.
            while (reached := stage(share.start)) < point:
                assert time.monotonic() < give_up
                time.sleep(0.01)
            print(f"crash {turn} at {reached} of {len(committed.intersection(share))}, in stage {turn % 3}")
            crash()
            for each in placing:
                each.result()

    rows = shop.settled()
    assert set(map(int, shop.sql("SELECT id FROM orders"))) == committed
    assert [row for row in rows if row["outcome"] != "published"] == []
    posts = json.load(urlopen(f"{mock}/_mock/posts"))["posts"]
    assert sorted(each["text"] for each in posts) == sorted(f"order-{order}" for order in committed)
    written_back = shop.sql("SELECT request->>'publishIntentId', outputs->>'id' FROM pubtx_outbox")
    assert sorted(written_back) == sorted(f"{each['text']}|{each['id']}" for each in posts)


def test_the_provider_holds_exactly_what_committed_through_crashes(shop, cluster, mock):
    shop.configure(replace=("ledger.url", 'ledger.lease = "2s"\nledger.url'))
    running = [shop.serve()]

    def pubtx():
        kill(running.pop())
        running.append(shop.serve())

    def database():
        run(cluster["crash"])

    def both():
        database()
        pubtx()

    crash_run(shop, mock, ORDERS, [database, pubtx, pubtx, pubtx, both, database] * max(1, ORDERS // 2000))


def test_two_replicas_on_a_postgres_ledger_through_crashes(shop, cluster, mock):
    with servers("with-postgres", "PUBTX_POSTGRES") as [ledger]:
        shop.configure(replace=('"sqlite://pubtx.db"', f'"{ledger}/postgres"\nledger.lease = "2s"'))
        replicas = [shop.serve(), shop.serve()]

        def oldest():
            kill(replicas.pop(0))
            replicas.append(shop.serve())

        try:
            crash_run(shop, mock, 300, [lambda: run(cluster["crash"]), oldest, oldest])
        finally:
            for replica in replicas:
                kill(replica)


def test_a_low_id_that_commits_late(shop, mock, start):
    shop.serve()
    slow = start(*PSQL, shop.url, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    print(f"BEGIN; {insert(post('low'))} SELECT 'inserted';", file=slow.stdin, flush=True)
    assert slow.stdout.readline() == "inserted\n"
    shop.commit(post("high"))
    assert [(row["id"], row["outcome"]) for row in shop.settled()] == [(2, "published")]
    slow.communicate("COMMIT;")
    assert shop.settled_outcomes() == ["published"] * 2
    assert texts(mock) == ["high", "low"]


@pytest.mark.parametrize("stage", [None, "working"])
def test_a_locked_row_holds_up_no_other_and_catches_up(shop, mock, start, stage):
    if stage == "working":
        shop.serve()
        shop.pubtx("pause", "listed/alice", "--note", "a test")
    shop.commit(post("locked"), post("free"))
    until(lambda: shop.outcomes() == [stage] * 2)
    service = start(*PSQL, shop.url, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    print("BEGIN; SELECT 'locked' FROM pubtx_outbox WHERE id = 1 FOR UPDATE;", file=service.stdin, flush=True)
    assert service.stdout.readline() == "locked\n"
    if stage == "working":
        shop.pubtx("resume", "listed/alice")
    else:
        shop.serve()
    until(lambda: "locked" in texts(mock))
    shop.commit(post("later"))
    until(lambda: shop.outcomes() == [stage, "published", "published"])
    service.communicate("COMMIT;")
    assert shop.settled_outcomes() == ["published"] * 3
    assert sorted(texts(mock)) == ["free", "later", "locked"]


def test_two_spellings_of_one_database_are_refused(bare_shop):
    shop = bare_shop
    respelled = shop.url.replace("postgres://", "postgresql://").replace("127.0.0.1", "localhost")
    assert respelled != shop.url
    shop.configure(f'[outboxes.one]\nurl = "{shop.url}"\n[outboxes.two]\nurl = "{respelled}"\n')
    result = subprocess.run(
        ["pubtx", "serve"], cwd=shop.folder, capture_output=True, text=True, timeout=60, check=False
    )
    assert result.returncode == 1 and "that of another outbox" in result.stderr, result.stderr


def test_refused_rows_hold_up_no_others_and_can_be_retried(shop, mock):
    refused = [
        ("[1, 2]", "MALFORMED"),
        ({"order": 7}, "order"),
        (post("mended", operation="toast"), "toast"),
        (post("good-0", "other content"), "DUPLICATE_BLOCKED"),
        (post("large", "x" * (1 << 20)), "payload"),
        (post("huge", "x" * 4_000_000), "4 MB"),
    ]
    good = [post(f"good-{n}") for n in range(len(refused) + 1)]
    shop.commit(good[0], *(each for n, (bad, _) in enumerate(refused) for each in (bad, good[n + 1])))
    shop.serve()
    rows = shop.settled()
    assert [row["outcome"] for row in rows] == ["published"] + ["refused", "published"] * len(refused)
    for row, (_, cause) in zip(rows[1::2], refused, strict=True):
        assert cause in row["error"]
    assert sorted(texts(mock)) == [each["publishIntentId"] for each in good]

    mended = json.dumps(post("mended"))
    shop.sql(f"UPDATE pubtx_outbox SET request = '{mended}', outcome = NULL WHERE id = 6")
    row = shop.settled()[5]
    assert (row["outcome"], row["error"]) == ("published", None)
    assert texts(mock)[len(good) :] == ["mended"]


def test_the_same_intent_twice_is_one_post(shop, mock):
    shop.serve()
    shop.commit(post("a"), post("a"))
    shop.settled()
    shop.commit(post("a"))
    first, *repeats = [row | {"id": None} for row in shop.settled()]
    assert first["outcome"] == "published"
    assert repeats == [first, first]
    assert texts(mock) == ["a"]


def test_after_inside_one_transaction(shop, mock):
    script(mock, {"status": {"status": 429}})
    shop.serve()
    shop.commit(post("a"), post("b", after=["a"]), post("c", after=["b"]))
    assert shop.settled_outcomes() == ["published"] * 3
    assert texts(mock) == ["a", "b", "c"]


def test_numbers_keep_their_digits_behind_a_pooler(shop, cluster, mock):
    numbers = "[123456789012345678901234567890,0.10000000000000000000000000001]"
    shop.serve(OUTBOX_DATABASE=shop.url.replace(cluster["url"], cluster["pooler"]))
    for name in "a", "b":
        shop.commit(json.dumps(post(name, payload={"text": name, "n": "N"})).replace('"N"', numbers))
        assert set(shop.settled_outcomes()) == {"published"}
    assert urlopen(f"{mock}/_mock/posts").read().decode().count(numbers) == 2


def test_a_hold_and_its_end_are_written_back(shop, mock):
    shop.serve()
    script(mock, {"status": {"status": 429}})
    shop.commit(post("a", executionBudget={"maxSends": 1}))
    [held] = shop.settled()
    assert held["outcome"] == "held"
    assert held["error"]
    shop.pubtx("resolve", "retry", held["transaction_id"], "--note", "it is back", "--yes")
    until(lambda: shop.outcomes() == ["published"])
    assert shop.rows() == [held | {"outcome": "published", "outputs": {"id": "1"}, "error": None}]
    assert texts(mock) == ["a"]


def test_a_damaged_transaction_holds_up_no_other_row(shop, mock):
    server = shop.serve()
    shop.pubtx("pause", "listed/alice", "--note", "a test")
    shop.commit(post("a"), post("b"))
    until(lambda: shop.outcomes() == ["working"] * 2)
    kill(server)
    damage = "UPDATE transactions SET progress_cbor = x'00' WHERE intent_id = 'a'"
    run("sqlite3", "pubtx.db", damage, cwd=shop.folder)
    shop.serve()
    until(lambda: "a row is damaged" in shop.logs[1].read_text())
    shop.pubtx("resume", "listed/alice")
    until(lambda: shop.outcomes() == ["working", "published"])
    assert texts(mock) == ["b"]
    assert "an outbox is not being read" not in shop.logs[1].read_text()


def test_rows_wait_for_a_quota(shop, mock):
    shop.configure("""caller = "shop"
        [callers.shop]
        token = { env = "SHOP_TOKEN" }
        accounts = ["listed/alice"]
        operator = true
        quota.unfinished = 2
    """)
    token = "a-token-of-the-shop"
    (shop.folder / "token").write_text(token)
    with_token = ["--token-file", shop.folder / "token"]
    shop.serve(SHOP_TOKEN=token)
    shop.pubtx("pause", "listed/alice", "--note", "a test", *with_token)
    shop.commit(*map(post, "abcd"))
    until(lambda: any(shop.outcomes()))
    assert shop.outcomes() == ["working", "working", None, None]
    shop.pubtx("resume", "listed/alice", *with_token)
    assert shop.settled_outcomes() == ["published"] * 4
    assert sorted(texts(mock)) == list("abcd")


def test_a_missing_table_is_logged_and_read_once_it_is_there(shop, mock):
    shop.sql("DROP TABLE pubtx_outbox")
    shop.serve()
    line = until(lambda: re.search(r".*an outbox is not being read.*\n", shop.logs[0].read_text()))[0]
    assert "does not exist" in line
    assert "pubtx schema outbox" in line
    shop.create_table()
    shop.commit(post("a"))
    assert shop.settled_outcomes() == ["published"]
    assert texts(mock) == ["a"]


@pytest.mark.parametrize(("replacement", "outcome"), [("new", "unconfirmed"), ("backup", "published")])
def test_a_replaced_ledger_sends_nothing_twice(shop, mock, replacement, outcome):
    shop.configure(replace=("ledger.url", 'ledger.lease = "2s"\nledger.url'))
    server = shop.serve()
    run("sqlite3", "pubtx.db", ".timeout 60000", "VACUUM INTO 'backup.db'", cwd=shop.folder)
    # The post is stored, and its transaction stays at work for as long as the provider asks.
    stall = {
        "creates": [{"status": {"status": 500, "stored": True}}],
        "lookups": [{"status": {"status": 429, "retry_after": 600}}],
    }
    run("curl", "-fX", "PUT", f"{mock}/_mock/boards/news", "-d", json.dumps(stall))
    shop.commit(post("a"))
    until(lambda: texts(mock) and shop.outcomes() == ["working"])
    kill(server)
    script(mock)

    for file in shop.folder.glob("pubtx.db*"):
        if file.is_file() and (replacement == "new" or file.suffix != ".witness"):
            file.unlink()
    if replacement == "backup":
        (shop.folder / "backup.db").rename(shop.folder / "pubtx.db")
    shop.serve()
    assert shop.settled_outcomes() == [outcome]
    assert texts(mock) == ["a"]


def test_the_manual(bare_shop, mock):
    shop, page = bare_shop, "docs/outbox.md"
    set_up, [config], [order] = blocks(page, "sh")[0], blocks(page, "toml"), blocks(page, "sql")
    assert len((set_up + config + order).splitlines()) < 25
    shop.sql("CREATE ROLE pubtx LOGIN")
    run("bash", "-eo", "pipefail", "-c", set_up, env=os.environ | {"SHOP_DATABASE": shop.url})
    shop.configure(config)
    shop.serve(OUTBOX_DATABASE=shop.url.replace("//postgres@", "//pubtx@"))
    shop.sql(order)
    [row] = shop.settled()
    assert (row["outcome"], row["outputs"]["url"]) == ("published", f"{mock}/media/news/posts/1")
    assert texts(mock) == ["Order 7 is placed"]
