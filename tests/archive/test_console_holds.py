"""Clearing holds, pausing and cancelling, from the console alone."""

from console_site import FAILING, REFUSED, page_of

pytest_plugins = ["console_fixtures"]


def numbered(name, count):
    return [f"{name}-{number}" for number in range(count)]


def test_seventy_holds_at_three_accounts_are_explained_and_cleared(site, console):
    refused, lost, edited = numbered("refused", 60), numbered("lost", 6), numbered("edited", 4)
    site.script(creates=[REFUSED] * 60)
    site.publish_all("keyed", refused)
    site.script(creates=["lose_response"] * 6, lookups=[FAILING] * 100)
    site.publish_all("listed", lost)
    site.script(creates=[{"rewrite": {"text": "cut short"}}] * 4)
    site.publish_all("media", edited)

    console.sign_in("oncall")
    assert sorted(console.texts("#holds td:not([data-heading='']) > div")) == sorted(
        ["keyed/alice", "DEFERRED CREDENTIALS_REFUSED", "60"]
        + ["listed/alice", "AMBIGUOUS BUDGET_EXHAUSTED", "6"]
        + ["media/alice", "UNVERIFIED PAYLOAD_MISMATCH", "4"]
    )
    assert [row[0] for row in console.rows("#accounts") if row[1] == "flowing"] == ["press/alice"]

    assert "RETRY would be applied to 60" in console.follow("Resolve these", row="keyed/alice")
    assert console.rows() == [["keyed/alice", "DEFERRED CREDENTIALS_REFUSED", "60"]]
    assert site.published() == ["cut short"] * 4 + lost
    site.hold("keyed", "after the preview", text="late")
    assert "RETRY was applied to 60" in console.submit("The token is renewed")

    console.follow("Follow them on the overview")
    console.follow("Resolve these", row="listed/alice")
    console.follow("RECHECK")
    assert "RECHECK was applied to 6" in console.submit("Their list is back")

    console.follow("Held")
    console.follow("Resolve all held ones that match")
    assert "ACCEPT would be applied to 4" in console.follow("ACCEPT")
    assert "ACCEPT was applied to 4" in console.submit("The shorter text will do")

    console.follow("Overview")
    console.reload_until(lambda: console.texts(".tile strong")[:2] == ["0", "1"])
    assert site.published() == sorted(refused + lost + ["cut short"] * 4)
    assert console.intents() == ["after the preview"]


def test_a_filter_of_two_labels_resolves_only_what_it_previewed(site, console):
    for intent, more in ("both", ["--label", "team=web"]), ("one", []):
        site.script(creates=[REFUSED])
        site.publish("keyed", intent, "--label", "day=1", *more, text=intent)
    console.sign_in("oncall")
    assert "RETRY would be applied to 1" in console.open("/bulk?label=day%3D1&label=team%3Dweb")
    assert "RETRY was applied to 1" in console.submit("Only ours")
    console.until(lambda: site.published() == ["both"])


def test_a_pause_stops_sends_until_it_is_resumed(site, console):
    console.sign_in("oncall")
    console.follow("Pause", row="keyed/alice")
    assert "paused by oncall: Maintenance" in console.submit("Maintenance")
    waiting = numbered("waits", len(site.servers))  # one at each replica
    for text in waiting:
        site.publish("keyed", text, "--no-wait", text=text)
    site.publish("media", "goes", text="goes")
    assert site.published() == ["goes"]

    assert "Paused by oncall" in console.follow("Resume", row="keyed/alice")
    assert "paused" not in console.submit("It is over")
    console.until(lambda: site.published() == ["goes", *waiting])


def test_a_cancel_ends_a_transaction_or_a_whole_publication(site, console):
    alone = site.publish("keyed", "alone", "--at", "in 3h", "--no-wait")
    first = site.hold("keyed", "first")
    site.publish("media", "second", "--after", "first", "--no-wait")

    console.sign_in("oncall", page_of(alone))
    console.click("#cancel [type=checkbox]")
    console.press("#cancel button")
    assert "CANCELLED" in console.text("h1") and not console.texts("#cancel")
    assert "oncall" in console.text("#timeline")

    console.open(page_of(first))
    console.click("#publication [type=checkbox]")
    console.press("#publication button")
    assert console.texts("#publication .badge") == ["CANCELLED"] * 2
    assert site.published() == []


def test_a_cancel_is_not_offered_once_it_is_too_late(site, console):
    site.script(creates=[{"rewrite": {"text": "Hi"}}])
    console.sign_in("oncall", page_of(site.publish("media", "reported")))
    assert console.texts("#resolve") and not console.texts("#cancel")


def test_a_retry_that_sends_nothing_says_so(site, console):
    assert "sent nothing" not in console.sign_in("oncall", page_of(site.doubt("doubtful")))
    console.resolve("RETRY", "Once more")
    console.reload_until(lambda: "The RETRY sent nothing" in console.text("#retry"))
    assert site.published() == ["Hello"]


def test_a_refused_form_keeps_what_was_typed_and_speaks_plainly(site, console):
    one, note = site.doubt("doubtful"), 'I looked at "news" & found <nothing>'

    def refusal():
        assert console.properties("[name=note]", "value") == [note]
        return console.text("[role=alert]")

    console.sign_in("oncall", page_of(one))
    console.resolve("BIND", note)
    assert refusal().startswith("The resource id ") and "_" not in refusal()
    assert console.properties("[name=action]:checked", "value") == ["BIND"]

    console.click("[value=CONFIRM_ABSENT]")
    console.press("#resolve button")
    assert "needs the box ticked" in refusal()

    site.hold("media", "unsent")
    console.open("/bulk?provider=media")
    console.submit("   ")
    assert console.text("[role=alert]").startswith("The note ")
    assert "RETRY would be applied to 1" in console.text()

    console.open("/pause?provider=keyed&account=alice")
    console.submit("   ")
    assert console.text("[role=alert]").startswith("The note ")
    assert site.published() == ["Hello"]


def test_a_form_is_refused_if_someone_else_has_acted_meanwhile(site, console):
    one = site.hold("keyed", "contested")
    console.sign_in("oncall", page_of(one))
    console.click("[value=RETRY]")
    site.pubtx(
        "resolve", "close", one["publish_transaction_id"], "--note", "Not wanted", "--yes", caller="author"
    )
    console.submit("It is wanted")
    assert "CLOSED" in console.text("h1")
    assert "It is wanted" in [*console.properties("[name=note]", "value"), *console.texts("main q")]
    assert "_" not in console.text("[role=alert]") and "version" not in console.text("[role=alert]")
    assert site.published() == []


def test_a_cancel_from_an_old_page_is_refused_and_shows_what_has_changed(site, console):
    first = site.hold("keyed", "first")
    site.publish("media", "second", "--after", "first", "--no-wait")
    console.sign_in("oncall")
    for form in ("#cancel", "#publication"):
        console.open(page_of(first))
        console.click(f"{form} [type=checkbox]")
        site.script(creates=[REFUSED])
        site.pubtx("resolve", "retry", "first", "--note", f"Before {form}", "--yes", caller="author")
        assert "has changed since you looked" in console.press(f"{form} button")
        assert f"Before {form}" in console.text("#news" if form == "#cancel" else "#timeline")
        console.until(lambda: "DEFERRED" in console.open(page_of(first)) and console.texts("#resolve"))
    assert "CANCELLED" not in console.text() and "cancel requested" not in console.text()


def test_a_pause_or_resume_from_an_old_page_is_refused_and_shows_the_other_pause(site, console):
    console.sign_in("oncall", "/pause?provider=keyed&account=alice")
    site.pubtx("pause", "keyed/alice", "--note", "First", caller="author")
    assert "has changed since you looked" in console.submit("Mine")
    assert "First" in console.text("#pauses")

    console.open("/pause?provider=keyed&account=alice")
    site.pubtx("resume", "keyed/alice", caller="author")
    site.pubtx("pause", "keyed/alice", "--note", "Second", caller="author")
    assert "has changed since you looked" in console.submit("The first is over")
    assert "Second" in console.text("#pauses")
    assert "paused by author: Second" in console.open("/")


def test_a_double_click_on_a_bulk_action_counts_all_of_it(site, console):
    console.sign_in("oncall")
    for name, query in ("plain", ""), ("recent", "?since=2h"):
        site.script(creates=[REFUSED] * 25)
        site.publish_all("keyed", numbered(name, 25))
        console.open(f"/bulk{query}")
        assert "RETRY was applied to 25" in console.submit_twice("The token is renewed")
        console.until(lambda name=name: set(numbered(name, 25)) <= set(site.published()))
    assert len(site.published()) == 50


def test_a_retry_behind_an_open_breaker_says_that_the_provider_is_failing(unstarted_site, console):
    site = unstarted_site
    breaker = 'breaker = { failures = 1, cooldown = "1h", max_cooldown = "1h" }'
    site.serve_with("fragile", f'{breaker}\nbudget = {{ deadline = "3s", initial_backoff = "20ms" }}')
    site.script(creates=[FAILING] * 100)
    for text in numbered("opens", len(site.servers)):  # each replica has its own breaker
        site.publish("fragile", text)

    console.sign_in("oncall", page_of(site.publish("fragile", "behind")))
    console.resolve("RETRY", "Once more")
    console.reload_until(lambda: console.texts("#retry"))
    assert "the provider is failing" in console.text("#retry") and "safe" not in console.text("#retry")


def test_a_bind_to_anothers_resource_is_refused_and_accept_is_not_advised(site, console):
    other = site.publish("listed", "other", text="Other")
    console.sign_in("oncall", page_of(site.doubt("doubtful")))
    console.type("[name=resource_id]", other["provider_resource_id"])
    page = console.resolve("BIND", "I found it")
    assert "that resource is another transaction's" in console.text("[role=alert]")
    assert "AMBIGUOUS" in console.text("h1") and "ACCEPT" not in page
