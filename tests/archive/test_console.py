"""Finding and reading transactions in the console."""

import re
from datetime import date, timedelta

from console_site import page_of
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["console_fixtures"]

MARKUP = "<img src=x onerror=\"document.title='run'\">"


def search(console, words):
    with console.leaving():
        console.type("[name=q]", words + Keys.ENTER)
    return console.text()


def test_one_box_finds_any_id(site, console):
    site.publish("keyed", "other")
    one = site.publish("media", "launch / día 1 & 2")
    console.sign_in("oncall")
    for name in ("publish_intent_id", "publish_transaction_id", "provider_resource_id", "trace_id"):
        console.open("/")
        search(console, f" {one[name]} ")
        assert console.path == page_of(one), name

    site.publish("keyed", "other", caller="author")
    search(console, "other")
    assert console.intents() == ["other", "other"]
    assert "No intent, transaction, resource or trace has this id" in search(console, "launch")


def test_the_account_filter_takes_an_account_as_the_list_shows_it(site, console):
    site.publish("keyed", "first")
    site.publish("media", "second")
    console.sign_in("oncall", "/transactions")
    shown = console.texts("td[data-heading=Account] span")
    for account, intents in [(shown[0], ["second"]), (shown[1], ["first"]), ("alice", ["first", "second"])]:
        console.open("/transactions")
        console.type("[name=account]", account)
        console.press("#filter button")
        assert console.intents() == intents


def test_times_have_a_date_a_zone_and_an_age(site, console):
    one = site.publish("keyed", "sent")
    site.publish("keyed", "later", "--at", "in 3h", "--no-wait")
    moment = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"
    page = console.sign_in("oncall", page_of(one))
    for label in ("accepted\n", "changed\n", "Read-back at "):
        assert re.search(rf"{label}{moment} \(\d+[sm] ago\)", page)
    assert one["create_time"][:19].replace("T", " ") in page
    assert "Time (UTC)" in console.text("#timeline")
    assert all(re.match(r"\d{4}-\d\d-\d\d ", time) for time in console.texts("#timeline .mono"))
    assert re.search(rf"{moment} \(in 2h\)", console.follow("Scheduled"))


def test_an_unknown_address_is_a_page_that_leads_on(site, console):
    console.sign_in("oncall")
    for path in ("/nowhere", "/transactions/", "/transactions/nothing", "/transactions/nothing/evidence"):
        console.open(path)
        assert console.status == 404, path
        assert console.text("[role=alert]").endswith("."), path
        assert "Nothing is held" in console.follow("pubtx")


def test_peoples_text_stays_text(site, console):
    held = site.hold("keyed", MARKUP, text=MARKUP)
    site.publish("press", f"{MARKUP} 2", "--approval", MARKUP, "--label", f"note={MARKUP}", text=MARKUP)

    def check(page):
        assert "<img src=x" in page, console.path
        assert not console.texts("img"), console.path

    check(console.sign_in("oncall"))
    check(search(console, MARKUP))
    check(console.resolve("RETRY", MARKUP))
    assert console.texts("#timeline q") == [MARKUP]
    check(search(console, f"{MARKUP} 3"))
    for path in ("/transactions", "/approvals", "/approvals/review", f"{page_of(held)}/evidence"):
        check(console.open(path))
    console.open("/pause?provider=media&account=alice")
    check(console.submit(MARKUP))
    console.until(lambda: site.published() == [MARKUP])


def test_going_back_shows_the_filter_of_the_rows(site, console):
    site.publish("keyed", "first")
    site.publish("media", "second")
    console.sign_in("oncall", "/transactions?provider=keyed")
    console.click("[name=provider] option:nth-child(4)")
    console.fill(intent="second")
    assert console.intents() == ["second"]
    console.driver.back()
    console.until(lambda: console.intents() == ["first"])
    console.until(lambda: console.properties("[name=provider], [name=intent]", "value") == ["keyed", ""])

    console.open("/transactions?state=failed&state=VERIFIED&provider=retired")
    assert console.properties("#filter select", "value") == ["", "failed", "VERIFIED", "", "retired"]


def test_a_search_with_many_hits_has_a_count_and_a_next_page(site, console):
    texts = [f"post-{number:02}" for number in range(60)]
    site.publish_all("keyed", texts)
    (one,) = site.pubtx("get", "--intent", texts[0])
    console.sign_in("oncall")
    assert "60 in all, 50 on this page" in search(console, one["trace_id"])
    first = console.intents()
    assert "60 in all, 10 on this page" in console.follow("Older")
    assert sorted(first + console.intents()) == texts


def test_the_list_takes_a_range_of_dates(site, console):
    first, second, third = (site.publish("keyed", name)["create_time"] for name in ("a", "b", "c"))
    day_before = date.fromisoformat(first[:10]) - timedelta(days=1)
    console.sign_in("oncall", "/transactions")
    for since, until, intents in [
        (first[:10], third[:10], ["a", "b", "c"]),
        (second, third, ["b"]),
        ("", day_before.isoformat(), []),
        ("2h", "", ["a", "b", "c"]),
    ]:
        console.fill(since=since, until=until)
        assert (console.status, console.intents()) == (200, intents), (since, until)
    for since, until in ("soon", ""), (third, first):
        console.fill(since=since, until=until)
        assert console.status == 400 and '"since"' in console.text("[role=alert]")
