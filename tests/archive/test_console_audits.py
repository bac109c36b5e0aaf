"""An audit in the console says what it has read, and what it has not."""

from console_site import FAILING, page_of

pytest_plugins = ["console_fixtures"]


def edit(site, one, text):
    site.ask_mock("PATCH", f"/media/news/posts/{one['provider_resource_id']}", {"text": text})


def audit(console, **wanted):
    console.open("/audit")
    console.fill(**wanted)
    console.reload_until(lambda: "goes on" not in console.text("#outcome"))
    return console.text("#outcome")


def test_an_audit_that_reads_nothing_is_no_all_clear(site, console):
    edit(site, site.publish("media", "edited"), "Goodbye")
    site.hold("keyed", "unsent")
    site.pubtx("pause", "media/alice", "--note", "Maintenance", caller="oncall")
    console.sign_in("oncall")

    def is_skipped():
        return "Skipped 1, unread: its account is paused" in audit(console, account="media/alice")

    console.until(is_skipped)  # a pause takes a moment to reach the other replica
    assert "Nothing was read" in audit(console, intent="unsent")
    audit(console, intent="edtied")
    assert console.status == 400
    assert console.text("[role=alert]") == 'The intent id "edtied" is not that of any transaction.'
    assert console.properties("[name=intent]", "value") == ["edtied"]


def test_an_audit_that_outlasts_its_request_says_when_it_has_ended(site, console):
    site.publish_all("media", [f"post-{number}" for number in range(50)])
    site.script(reads=[{"slow_response": {"ms": 6000}}])
    console.sign_in("oncall", "/audit")
    console.press("#start button")
    console.until(lambda: console.text("#outcome") == "The audit has ended. Read: 50 unchanged.")
    for _ in site.servers:
        assert "The audit has ended" in console.open(console.path)


def test_a_finding_is_on_top_of_its_transaction(site, console):
    edited, deleted = site.publish("media", "edited"), site.publish("media", "deleted")
    edit(site, edited, "Goodbye")
    site.ask_mock("DELETE", f"/media/news/posts/{deleted['provider_resource_id']}")
    site.pubtx("audit", caller="oncall")

    console.sign_in("oncall")
    for one, verdict in (deleted, "GONE"), (edited, "CHANGED"):
        page = console.open(page_of(one))
        assert verdict in console.text("main > :first-child") and "it is done" not in page
        assert f"an audit has since found it {verdict.lower()}" in console.text("#summary")

    edit(site, edited, "Hello")
    assert "It now reads as UNCHANGED" in console.press("#finding button")
    assert "it is done" in console.follow("edited") and not console.texts("#finding")


def test_a_difference_marks_every_edit_of_a_long_text_since_its_amendment(site, console):
    filler = " and so on," * 100
    text = f"Pay 10 euros{filler} by Monday{filler} to Ann."
    one = site.publish("media", "long", text=f"A draft{filler}")
    site.pubtx("amend", "long", "--intent", "final", "--payload", f'{{"text": "{text}"}}')
    edit(site, one, text.replace("10", "90").replace("Monday", "Friday").replace("Ann", "Bob"))
    site.pubtx("audit", caller="oncall")

    console.sign_in("oncall", "/audit")
    console.press("#findings button")
    assert console.texts("[data-heading=Expected] mark") == ["10", "Monday", "Ann"]
    assert console.texts("[data-heading=Observed] mark") == ["90", "Friday", "Bob"]


def test_an_outage_leaves_a_finding_as_it_is(site, console):
    edit(site, site.publish("media", "edited"), "Goodbye")
    site.pubtx("audit", caller="oncall")
    site.script(reads=[FAILING] * 100)

    console.sign_in("oncall", "/audit")
    assert "could not be compared just now" in console.press("#findings button")
    assert console.texts("#finding .badge") == ["CHANGED"]
    assert "1 unreadable" in audit(console)
    assert console.texts("#findings .badge") == ["CHANGED"]
