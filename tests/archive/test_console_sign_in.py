"""Signing in to the console: with a token, and through OpenID Connect at a real Gitea."""

import json
import os
import signal
from pathlib import Path

import pytest
from conftest import run, until
from console_site import page_of
from test_example_profiles import TOOLS, has_ended, server

pytest_plugins = ["console_fixtures"]

PASSWORD = "only-for-this-test-1"


def test_signing_in_returns_to_the_page_that_was_asked_for(site, console):
    site.hold("keyed", "held")
    site.publish("keyed", "untroubled")
    console.open("/transactions?phase=HELD&account=keyed%2Falice")
    assert "not an operator's token" in console.give_token("app")
    console.give_token("oncall")
    assert console.path == "/transactions?phase=HELD&account=keyed%2Falice" and console.intents() == ["held"]

    cookie = console.driver.get_cookie("pubtx_session")
    assert cookie["httpOnly"] and cookie["secure"] == site.url.startswith("https:")
    console.press("[action='/sign-out'] button")
    console.driver.add_cookie(cookie)
    for _ in site.servers:
        assert console.open("/").startswith("Sign in")


def test_an_action_after_the_session_has_ended_is_said_not_to_be_done(site, console):
    one = site.hold("keyed", "held")
    console.sign_in("oncall", page_of(one))
    console.forget_cookies()
    assert "what you submitted was not done" in console.resolve("RETRY", "Too late")
    console.give_token("oncall")
    assert console.path.split("?")[0] == page_of(one) and "DEFERRED" in console.text("h1")
    assert console.properties("[name=action]:checked, [name=note]", "value") == ["RETRY", "Too late"]
    assert site.published() == []


def test_a_session_that_ends_on_a_filled_form_leads_back_to_it(site, console):
    site.hold("keyed", "wanted")
    site.hold("media", "unwanted")
    site.publish("press", "waiting")
    note = "Später & <gone>?"

    def interrupted(form):
        console.forget_cookies()
        console.submit(note, form)
        page = console.give_token("oncall")
        assert console.properties(f"{form} [name=note]", "value") == [note]
        return page

    console.sign_in("oncall", "/bulk?provider=media&action=CLOSE")
    # The page of a refused form has no filter in its address.
    console.submit("   ")
    assert "CLOSE would be applied to 1" in interrupted("form.actions")
    assert "CLOSE was applied to 1" in console.press(".submit button")

    console.open("/pause?provider=keyed&account=alice")
    console.click("[name=all]")
    assert "Pause keyed/alice" in interrupted("form.actions") and console.texts("[name=all]:checked")

    console.open("/approvals/review")
    interrupted("#refuse")
    assert console.properties("#allow [name=note]", "value") == [""]
    console.follow("Held")
    assert console.intents() == ["waiting", "wanted"] and site.published() == []


def test_a_form_of_an_earlier_session_can_be_opened_again(site, console):
    console.sign_in("author")
    other = console.driver.get_cookie("pubtx_session")
    console.sign_in("oncall", "/pause?provider=keyed&account=alice")
    console.driver.add_cookie(other)
    assert "Nothing was done" in console.submit("Maintenance")
    console.follow("Open the form again")
    assert console.properties("[name=note]", "value") == ["Maintenance"]


@pytest.fixture(scope="module")
def gitea():
    """Its users alice and bob have a password."""
    with server("gitea.sh") as facts:
        data = Path(f"/proc/{facts['PID']}/cwd").resolve()
        owner = {"user": data.stat().st_uid, "group": data.stat().st_gid}
        variables = os.environ | {"HOME": str(data), "USER": data.owner()}
        variables["PATH"] = f"{TOOLS}/gitea/bin:{variables['PATH']}"
        for name in ("alice", "bob"):
            change = ["admin", "user", "change-password", "-u", name, "-p", PASSWORD]
            command = ["gitea", "-w", data, "-c", data / "app.ini", *change, "--must-change-password=false"]
            run(*command, env=variables, cwd=data, **owner)
        yield facts
        # Its graceful stop would wait for the browser's idle connections.
        os.kill(int(facts["PID"]), signal.SIGKILL)
        until(lambda: has_ended(facts["PID"]))


def test_a_person_signs_in_at_gitea_and_the_history_names_them(unstarted_site, console, gitea):
    site = unstarted_site
    wanted = {"name": "pubtx", "redirect_uris": [f"{site.url}/sign-in/callback"], "confidential_client": True}
    register = ["--oauth2-bearer", gitea["TOKEN"], "--json", json.dumps(wanted)]
    client = json.loads(
        run("curl", "-fsS", *register, f"{gitea['BASE_URL']}/api/v1/user/applications/oauth2")
    )
    (site.folder / "client.secret").write_text(client["client_secret"])
    site.serve(f"""
        [sign_in]
        issuer = "{gitea["BASE_URL"]}"
        client_id = "{client["client_id"]}"
        client_secret.file = "client.secret"
        console_url = "{site.url}"
        tokens = false
        roles = [{{ people = ["alice@example.invalid"], payloads = true }}]
    """)
    one = site.hold("keyed", "held")

    def sign_in_as(name):
        console.forget_cookies()
        console.open(page_of(one))
        assert not console.texts("[name=token]")
        console.press("main .button")
        console.type("[name=user_name]", name)
        console.type("[name=password]", PASSWORD)
        console.press("form[action$='/user/login'] button")
        return console.press("#authorize-app")

    assert "bob@example.invalid has no role here" in sign_in_as("bob")
    assert console.open("/").startswith("Sign in")

    sign_in_as("alice")
    assert console.path == page_of(one) and console.text(".who") == "alice@example.invalid"
    console.resolve("RETRY", "The token is renewed")
    entries = console.texts("#timeline tr")
    assert any("alice@example.invalid" in entry and "The token is renewed" in entry for entry in entries)
    console.until(lambda: site.published() == ["Hello"])

    console.press("[action='/sign-out'] button")
    assert console.open("/").startswith("Sign in")
