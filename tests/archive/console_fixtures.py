"""The fixtures of the console's tests. Each test runs on both deployments."""

import subprocess
from contextlib import ExitStack

import pytest
from conftest import PROJECT, free_port, run
from console_browser import DESKTOP, Console, chromium
from console_site import Site, proxy


@pytest.fixture(scope="session")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture(scope="session")
def postgres():
    """A database's URL. Its cluster lasts until its script's input is closed."""
    command = [PROJECT / "tests/servers/with-postgres", "sh", "-c", 'echo "$PUBTX_POSTGRES"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        yield f"{cluster.stdout.readline().strip()}/postgres"


@pytest.fixture(params=["sqlite", "replicas"])
def unstarted_site(request, tmp_path, start, mock):
    with ExitStack() as stack:
        ledger, front = "sqlite://pubtx.db", None
        if request.param == "replicas":
            ledger, front = request.getfixturevalue("postgres"), stack.enter_context(proxy(tmp_path))
            run("psql", ledger, "-c", "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        site = Site(tmp_path, start, mock, ledger, front, free_port())
        stack.callback(site.stop)
        yield site


@pytest.fixture
def site(unstarted_site):
    unstarted_site.serve()
    return unstarted_site


@pytest.fixture
def console(browser, unstarted_site):
    """A test fails if a script does, or if a page breaks its own content security policy."""
    console = Console(browser, unstarted_site.url)
    console.resize(*DESKTOP)
    console.forget_cookies()
    yield console
    browser.get("about:blank")
    complaints = [entry["message"] for entry in browser.get_log("browser") if entry["source"] != "network"]
    assert [complaint for complaint in complaints if complaint.startswith(console.url)] == []
