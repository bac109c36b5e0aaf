"""Runs the `sh` blocks of the guides as they are written, in one shell."""

import json
import os
import random
import re
import shutil
import signal
import sqlite3
import struct
import subprocess
import tempfile
import zlib
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener
from zoneinfo import ZoneInfo

import pytest
import workbook
from conftest import PROJECT, free_port, run, until
from stand_in import stand_in

TOOLS = os.environ.get("PUBTX_TOOLS", "/tmp/pubtx-tools")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (PROJECT / page).read_text(), re.MULTILINE | re.DOTALL)


def user_folder():
    """Gitea refuses root, so root follows the guides as nobody."""
    with tempfile.TemporaryDirectory() as name:
        if os.geteuid() == 0:
            shutil.chown(name, "nobody")
        yield Path(name)


folder = pytest.fixture(user_folder)


@contextmanager
def running(script, folder, **more):
    """Gives what the script has printed. What it has left in the background runs until the block ends."""
    user = "nobody" if os.geteuid() == 0 else None
    variables = os.environ | {"HOME": folder} | ({"USER": user} if user else {}) | more
    with tempfile.TemporaryFile("w+") as output:
        options = {"cwd": folder, "env": variables, "user": user, "stdout": output, "stderr": output}
        shell = subprocess.Popen(["bash", "-eo", "pipefail", "-c", script], start_new_session=True, **options)
        try:
            code = shell.wait(300)
            output.seek(0)
            printed = output.read()
            print(printed)
            assert code == 0
            yield printed
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def commands(page):
    return "".join(blocks(page, "sh"))


def follow(page, folder):
    with running(commands(page), folder) as printed:
        return printed


def assert_prints_as_shown(page, printed):
    """Each line of the page's `text` blocks is printed, in order. `…` stands for any text."""
    rest = iter(printed.splitlines())
    for line in "".join(blocks(page, "text")).splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert any(re.fullmatch(pattern, each) for each in rest), line


@pytest.fixture
def real_server(folder):
    """Starts a server by its script, and returns its port with what the script printed."""

    def stop(pid_file):
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(pid_file.read_text()), signal.SIGKILL)

    with ExitStack() as stack:

        def start(name):
            port = free_port()
            stack.callback(stop, folder / name / "pid")
            script = PROJECT / f"tests/servers/{name}.sh"
            printed = run(script, str(port), folder / name, env=os.environ | {"PREFIX": TOOLS})
            return {"PORT": port} | dict(line.split("=", 1) for line in printed.splitlines())

        yield start


def ask(url, token=None):
    request = Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with build_opener(ProxyHandler({})).open(request) as response:
        return response.read()


@pytest.fixture
def viewer(tmp_path):
    """A trace viewer in a terminal. Presses keys, and returns the screen."""
    tmux = ["tmux", "-u", "-S", tmp_path / "tmux"]

    def screen(*keys):
        run(*tmux, "send-keys", *keys)
        return run(*tmux, "capture-pane", "-p")

    session = ["new-session", "-d", "-x", "220", "-y", "60", "-P", "-F", "#{pane_pid}"]
    pid = run(*tmux, *session, "otel-tui", "--host", "127.0.0.1", "--disable-internal-metrics")
    try:
        until(lambda: "Traces" in screen())
        yield screen
    finally:
        # It would outlive tmux, which ends with it.
        os.kill(int(pid), signal.SIGKILL)


def test_the_guide_for_a_service(folder):
    assert_prints_as_shown("docs/service.md", follow("docs/service.md", folder))


def test_the_guide_for_a_service_on_a_real_gitea_with_its_trace(folder, real_server, viewer):
    gitea = real_server("gitea")
    script = commands("docs/service.md").replace("--profile gitea", f"--upstream {gitea['BASE_URL']}")
    script = script.replace("secret-of-alice", gitea["TOKEN"])
    collector = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:4318/v1/traces"}
    with running(script, folder, **collector) as printed:
        assert_prints_as_shown("docs/service.md", printed)
    issues = json.loads(ask(f"{gitea['BASE_URL']}/api/v1/repos/{gitea['REPO']}/issues", gitea["TOKEN"]))
    assert sorted(issue["title"] for issue in issues) == ["Hello", "Lost response"]

    until(lambda: viewer().count("PublishService/Publish") >= 3)
    viewer("Down", "Down", "Enter")
    shown = until(lambda: "VERIFIED" in viewer() and viewer())
    print(shown)
    for span in blocks("docs/telemetry.md", "text")[0].splitlines():
        assert span.strip()[:20] in shown


def test_the_guide_for_a_release_job(folder):
    assert_prints_as_shown("docs/release.md", follow("docs/release.md", folder))
    assert (folder / "remote.git/refs/pubtx/ledger").exists()


def test_the_guide_to_a_new_api(folder):
    [profile] = blocks("docs/new-api.md", "toml")
    assert len(profile.splitlines()) < 40
    (folder / "board.toml").write_text(profile)
    printed = follow("docs/new-api.md", folder)
    assert "that it made, in 2 pages" in printed
    assert '{"creates_received":1,' in printed


def test_the_guide_to_the_mock(folder):
    [example] = blocks("docs/mock.md", "sh")
    assert len(example.splitlines()) < 25
    printed = follow("docs/mock.md", folder)
    assert "VERIFIED" in printed
    assert printed.endswith(blocks("docs/mock.md", "text")[0])


def test_the_example_of_accounts(folder):
    with running((PROJECT / "docs/examples/accounts.sh").read_text(), folder) as printed:
        states = re.findall(r"^tx_\w+ +(\w+)", printed, re.MULTILINE)
    assert states == ["VERIFIED", "VERIFIED", "VERIFIED", "DEFERRED", "VERIFIED"]
    assert "CREDENTIALS_REFUSED" in printed
    assert re.findall(r"^gitea/(\w+) +\w+ +NEEDS_CREDENTIAL", printed, re.MULTILINE) == ["bob"]
    assert '["alice: first","alice: second","bob: first","bob: second"]' in printed

    with closing(sqlite3.connect(folder / "gitea/data/gitea.db")) as gitea:
        issues = gitea.execute("SELECT u.name, i.name FROM issue i JOIN user u ON u.id = i.poster_id")
        assert sorted(issues) == [(user, title) for user in ["alice", "bob"] for title in ["first", "second"]]
        # Gitea counts the refresh tokens of a grant: one for the consent, and one for each refresh.
        issued = dict(gitea.execute("SELECT name, counter FROM oauth2_grant JOIN user u ON u.id = user_id"))
        assert issued["alice"] >= 3


def test_a_release_through_lost_responses_and_a_kill(real_server, tmp_path):
    gitea, s3, synapse = real_server("gitea"), real_server("s3"), real_server("synapse")
    page = "docs/publications.md"
    publish, amend = blocks(page, "sh")[:2]
    notes = '# Demo\n\n- Reads `${HOME}` and "${vars.version}" as they stand.\n- Grüße\n'
    (tmp_path / "NOTES.md").write_text(notes)
    (tmp_path / "dist").mkdir()
    assets = {}

    def build(name):
        assets[name] = random.Random(f"{name}{len(assets)}").randbytes(1 << 20)
        (tmp_path / "dist" / name).write_bytes(assets[name])

    def apply(command, kill_when=None):
        secrets = {
            "GITEA_SECRET": gitea["TOKEN"],
            "S3_KEY_ID": s3["ACCESS_KEY"],
            "S3_SECRET": s3["TOKEN"],
            "MATRIX_SECRET": synapse["TOKEN"],
        }
        options = {"cwd": tmp_path, "env": os.environ | secrets, "stdout": subprocess.PIPE, "text": True}
        shell = subprocess.Popen(["bash", "-e", "-c", command], start_new_session=True, **options)
        try:
            if kill_when:
                until(lambda: kill_when() or shell.poll() is not None)
                os.killpg(shell.pid, signal.SIGKILL)
            printed = shell.communicate(timeout=600)[0]
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)
        print(printed)
        return shell.returncode, printed

    def lost(mock):
        return sum(write["faulted"] for write in mock.writes())

    def the_release():
        [release] = json.loads(
            ask(f"{gitea['BASE_URL']}/api/v1/repos/{gitea['REPO']}/releases", gitea["TOKEN"])
        )
        return release

    def mc(*arguments):
        host = {"MC_HOST_s3": f"http://{s3['ACCESS_KEY']}:{s3['TOKEN']}@127.0.0.1:{s3['PORT']}"}
        run(f"{TOOLS}/s3/bin/mc", "-C", tmp_path / "mc", "-q", *arguments, env=os.environ | host)

    def check_the_providers():
        release = the_release()
        assert (release["tag_name"], release["draft"]) == ("v1.0.0", False)
        assert re.fullmatch(re.escape(notes) + r"\n\n<!-- pubtx:\S+ -->", release["body"])
        assert sorted(asset["name"] for asset in release["assets"]) == sorted(assets)
        copies = Path(tempfile.mkdtemp(dir=tmp_path))
        mc("mirror", "s3/demo", copies)
        assert set(filter(Path.is_file, copies.rglob("*"))) == {copies / "1.0.0" / name for name in assets}
        for asset in release["assets"]:
            name, download = asset["name"], ask(asset["browser_download_url"], gitea["TOKEN"])
            is_intact = download == (copies / "1.0.0" / name).read_bytes() == assets[name]
            assert is_intact, name
        room = f"{synapse['BASE_URL']}/_matrix/client/v3/rooms/{synapse['ROOM']}"
        events = json.loads(ask(f"{room}/messages?dir=b&limit=100", synapse["TOKEN"]))["chunk"]
        [message] = [event["content"]["body"] for event in events if event["type"] == "m.room.message"]
        assert message == f"Demo 1.0.0 is out: {release['html_url']}"

    for system in ["linux", "macos", "windows"]:
        build(f"demo-{system}-amd64.tar.gz")
        build(f"demo-{system}-arm64.tar.gz")
    with (
        stand_in("--upstream", gitea["BASE_URL"]) as to_gitea,
        stand_in("--upstream", s3["BASE_URL"]) as to_s3,
        stand_in("--upstream", synapse["BASE_URL"]) as to_synapse,
    ):
        # The kill comes when Gitea has stored the release and every asset, and the last answer is outstanding.
        until_the_kill = ["lose_response"] * len(assets) + [{"slow_response": {"ms": 600_000}}]
        to_gitea.script(creates=until_the_kill, first_tries=["lose_response"])
        to_s3.script(first_tries=["lose_response"])
        to_synapse.script(first_tries=["lose_response"])
        # What the page tells its reader to put in.
        own = {
            "https://gitea.example": to_gitea.url,
            "https://s3.us-east-1.amazonaws.com": to_s3.url,
            "https://matrix.example": to_synapse.url,
            "@alice:example.org": "@alice:localhost",
            "!news:example.org": synapse["ROOM"],
        }
        config = (PROJECT / "docs/examples/release/pubtx.toml").read_text()
        for name, text in {"pubtx.toml": config, "release.toml": blocks(page, "toml")[0]}.items():
            for theirs, ours in own.items():
                text = text.replace(theirs, ours)
            (tmp_path / name).write_text(text)
        bases = re.findall(r'base_url = "(.*)"', (tmp_path / "pubtx.toml").read_text())
        assert bases == [to_gitea.url, to_s3.url, to_synapse.url]

        assert apply(publish, lambda: len(to_gitea.posts()) == len(until_the_kill))[0] == -signal.SIGKILL
        assert the_release()["draft"]
        assert not to_synapse.writes()
        # The second of these has nothing left to do.
        for code, printed in [apply(publish), apply(publish)]:
            assert code == 0
            assert printed.endswith("15 of 15 published.\n")
        assert the_release()["html_url"] in printed
        assert (lost(to_gitea), lost(to_s3), lost(to_synapse)) == (8, 6, 1)
        check_the_providers()

        build("demo-freebsd-amd64.tar.gz")
        assert apply(publish)[0] == 0
        check_the_providers()

        before = the_release()
        build("demo-linux-amd64.tar.gz")
        assert apply(publish)[0] == 1
        assert the_release() == before
        assert apply(amend)[0] == 0
        check_the_providers()


def png(shade):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header, pixel = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), zlib.compress(bytes([0, shade]))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixel) + chunk(b"IEND")


def test_a_month_of_posts_from_a_workbook(real_server, serve, tmp_path):
    bluesky, page = real_server("bluesky"), "docs/plans.md"
    (tmp_path / "post.toml").write_text(blocks(page, "toml")[0])
    (tmp_path / "pubtx.toml").write_text(f"""
        server.listen = "127.0.0.1:0"
        ledger.url = "sqlite://pubtx.db"
        [providers.bluesky]
        profile = "bluesky"
        base_url = "{bluesky["BASE_URL"]}"
        accounts.main = {{ id = "{bluesky["DID"]}", secret = {{ env = "BLUESKY_SECRET" }} }}
    """)
    server = serve(BLUESKY_SECRET=bluesky["TOKEN"])["grpc"]
    apply, list_scheduled, prune = "".join(blocks(page, "sh")[:2]).splitlines()
    headings = re.search(r"^\| (No\..*) \|$", (PROJECT / page).read_text(), re.MULTILINE)[1].split(" | ")

    # The latest 9:00 or 21:00 that is an hour past. No change of the clocks comes at those.
    hour_ago = datetime.now(ZoneInfo("Europe/Berlin")) - timedelta(hours=1)
    morning = hour_ago.replace(hour=9, minute=0, second=0, microsecond=0)
    due = max(time for half in [-1, 0, 1] if (time := morning + timedelta(hours=12 * half)) <= hour_ago)
    (tmp_path / "images").mkdir()
    rows = {}
    for day in range(1, 31):
        when = due if day <= 3 else morning + timedelta(days=day)
        rows[day] = {"No.": day, "Date": when, "Text": f"Day {day}, café & more: https://example.org/{day}"}
        if day % 3 == 1:
            (tmp_path / f"images/{day}.png").write_bytes(png(day))
            rows[day] |= {"Image": f"images/{day}.png", "Alt text": f"Chart {day}"}
        if day % 8 == 2:
            rows[day]["Reply"] = f"More about day {day},\non two lines"

    def shell(command, code=0):
        cells = [[row.get(heading) for heading in headings] + ["a note"] for row in rows.values()]
        workbook.save(tmp_path / "posts.xlsx", [["Our posts"], [], [*headings, "Notes"], *cells])
        return run("bash", "-c", command, code=code, cwd=tmp_path, env=os.environ | {"PUBTX_SERVER": server})

    def check_bluesky(days):
        """Once all that is due has gone out, it has the posts of these days, and no others."""
        shell(apply.replace("--no-wait", ""), code=5)
        xrpc, did = f"{bluesky['BASE_URL']}/xrpc/com.atproto", bluesky["DID"]
        listed = ask(f"{xrpc}.repo.listRecords?repo={did}&collection=app.bsky.feed.post&limit=100")
        records = json.loads(listed)["records"]
        texts = [rows[day][column] for day in days for column in ["Text", "Reply"] if column in rows[day]]
        assert sorted(record["value"]["text"] for record in records) == sorted(texts)
        by_text = {record["value"]["text"]: record for record in records}
        for day in days:
            row, post = rows[day], by_text[rows[day]["Text"]]
            [facet] = post["value"]["facets"]
            link = row["Text"].encode()[facet["index"]["byteStart"] : facet["index"]["byteEnd"]].decode()
            assert link == facet["features"][0]["uri"] == f"https://example.org/{day}"
            assert ("embed" in post["value"]) == ("Image" in row)
            if "Image" in row:
                [image] = post["value"]["embed"]["images"]
                assert image["alt"] == row["Alt text"]
                assert ask(f"{xrpc}.sync.getBlob?did={did}&cid={image['image']['ref']['$link']}") == png(day)
            if "Reply" in row:
                first = {"uri": post["uri"], "cid": post["cid"]}
                assert by_text[row["Reply"]]["value"]["reply"] == {"root": first, "parent": first}

    def scheduled():
        posts = re.findall(
            r"^tx_\w+ +(\S+ \S+ \S+) .* post-(\d+)/post\b", shell(list_scheduled), re.MULTILINE
        )
        return {int(day): time for time, day in posts}

    shell(apply)
    check_bluesky([1, 2, 3])
    assert scheduled() == {day: f"{rows[day]['Date']:%F %T %Z}" for day in range(4, 31)}

    # The rest fall due behind a pause, so that whatever an edit failed to stop would go out.
    shell("pubtx pause bluesky/main --note 'the month passes'")
    for row in rows.values():
        row["Date"] = due
    shell(apply)
    moved, mended, dropped, taken_down = 4, 10, 18, 1
    rows[moved]["Date"] = morning + timedelta(days=40)
    rows[mended]["Text"] = rows[mended]["Text"].replace("more", "cake")
    del rows[dropped]
    rows[taken_down]["Take down"] = due
    shell(apply, code=1)
    shell(prune)
    shell("pubtx resume bluesky/main")
    check_bluesky(rows.keys() - {moved, taken_down})
    assert scheduled() == {moved: f"{rows[moved]['Date']:%F %T %Z}"}
