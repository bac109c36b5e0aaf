"""Stored accounts in the console."""

pytest_plugins = ["console_fixtures"]


def test_the_row_of_stored_accounts_resolves_only_its_own_holds(unstarted_site, console):
    site = unstarted_site
    site.serve_storing("bob", "carol")
    for name in ("bob", "carol"):
        site.hold("keyed", name, "--label", "day=1", text=name, account=name, caller="product")
    site.hold("keyed", "configured", "--label", "day=1")

    console.sign_in("oncall")
    console.follow("2", row="keyed/*")
    assert console.intents() == ["bob", "carol"]
    console.fill(label="day=1")
    assert console.intents() == ["bob", "carol"]

    console.follow("Overview")
    assert "RETRY would be applied to 2" in console.follow("Resolve these", row="keyed/*")
    assert console.texts("td[data-heading=Account] span") == ["keyed/bob", "keyed/carol"]
    console.follow("CLOSE")
    assert "CLOSE was applied to 2" in console.submit("They have left")
    console.follow("Held")
    assert console.intents() == ["configured"]


def test_a_pause_of_the_stored_accounts_says_that_it_is_only_theirs(unstarted_site, console):
    site = unstarted_site
    site.serve_storing("bob")
    assert "media/*" not in console.sign_in("oncall")
    assert "stored accounts only" in console.follow("Pause", row="keyed/*")
    assert console.text("h1") == "Pause keyed/* (stored accounts)"
    assert "stored accounts paused by oncall: Spam" in console.submit("Spam")

    site.publish("keyed", "bobs", "--at", "in 3h", "--no-wait", account="bob", caller="product")
    site.publish("keyed", "alices", "--at", "in 4h", "--no-wait")
    console.follow("Scheduled")
    assert ["paused" in row for row in console.texts("tbody tr")] == [True, False]
    assert "stored accounts paused by oncall" in console.open("/accounts?show=all")
    assert "paused with all stored accounts" in console.follow("Pause or resume")


def test_part_of_a_name_finds_accounts(unstarted_site, console):
    unstarted_site.serve_storing("ann-Smith", "bob_smith", "carol")
    console.sign_in("oncall", "/accounts")
    for typed, found in [
        ("smith", ["ann-Smith", "bob_smith"]),
        ("keyed/CAR", ["carol"]),
        ("_", ["bob_smith"]),
        ("%", []),
    ]:
        console.fill(name=typed)
        assert (console.status, console.texts("td[data-heading=Account] a")) == (200, found)
        assert console.properties("[name=show]", "value") == ["all"]
