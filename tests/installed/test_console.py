"""The console in headless Chromium."""

import json
import os
import shutil
from urllib.request import urlopen

import pytest
from conftest import run, until
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

HOSTILE = "<img src=x onerror=\"document.title='run'\">"
OPERATOR = """
[callers.oncall]
token.env = "PUBTX_TOKEN"
accounts = ["*/*"]
operator = true
"""


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_an_operator_signs_in_finds_a_hold_and_resolves_it(browser, mock, serve, tmp_path):
    config = tmp_path / "pubtx.toml"
    config.write_text('server.http_listen = "127.0.0.1:0"\n' + config.read_text() + OPERATOR)
    server = serve(PUBTX_TOKEN="operator-token")
    variables = os.environ | {"PUBTX_TOKEN": "operator-token", "PUBTX_SERVER": server["grpc"]}
    run("curl", "-fX", "PUT", f"{mock}/_mock/boards/news", "-d", '{"creates": [{"status": {"status": 401}}]}')
    publish = [
        "pubtx",
        "publish",
        "keyed/alice",
        "post",
        "--param",
        "board=news",
        "--payload",
        '{"text": "Hello"}',
    ]
    run(*publish, "--intent", HOSTILE, code=3, env=variables)
    run(*publish, "--intent", "untroubled", env=variables)

    def find(selector):
        return browser.find_element(By.CSS_SELECTOR, selector)

    def go(selector):
        page = find("html")
        find(selector).click()
        until(lambda: browser.find_elements(By.TAG_NAME, "html") not in ([], [page]))
        assert browser.title != "run" and not browser.find_elements(By.TAG_NAME, "img")
        return find("body").text

    browser.get(f"http://{server['http']}")
    find("[name=token]").send_keys("operator-token")
    assert HOSTILE in go("main button")
    assert find("svg rect").size["height"] > 0

    assert "untroubled" in go("a[href='/transactions']")
    Select(find("[name=phase]")).select_by_visible_text("HELD")
    assert "untroubled" not in go(".filters button")
    assert "CREDENTIALS_REFUSED" in go("tbody a")

    find("[value=RETRY]").click()
    find("[name=note]").send_keys(HOSTILE)
    assert "RETRY" in go(".actions button")
    until(lambda: browser.refresh() or "VERIFIED" in find("h1").text)
    assert find(".timeline q").text == HOSTILE
    assert len(json.load(urlopen(f"{mock}/_mock/posts"))["posts"]) == 2
    assert browser.get_log("browser") == []

    go("form[action='/sign-out'] button")
    browser.get(f"http://{server['http']}/transactions")
    assert find("h1").text == "Sign in"
