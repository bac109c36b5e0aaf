"""What the console shows and allows to each role."""

from console_site import page_of

pytest_plugins = ["console_fixtures"]


def test_a_read_only_operator_sees_everything_and_can_do_nothing(site, console):
    held, waiting = site.hold("keyed", "held"), site.publish("press", "waiting")
    console.sign_in("viewer")
    assert console.text(".who") == "viewer (read-only)" and console.intents() == ["held", "waiting"]
    actions = "main form[method=post], main :is([href^='/bulk'], [href^='/pause'], [href^='/approvals/'])"
    for path in ("/", "/transactions", "/approvals", "/audit", page_of(held), page_of(waiting)):
        console.open(path)
        assert console.status == 200 and not console.texts(actions), path

    for path in ("/bulk", "/approvals/review", "/pause?provider=keyed&account=alice"):
        console.open(path)
        if console.texts("[name=note]"):
            console.submit("By a link that was passed on")
        assert console.status == 403 and "viewer" in console.text("[role=alert]").lower(), path
    assert "paused" not in console.open("/")
    assert site.published() == []


def test_an_operator_of_one_provider_sees_and_resolves_only_that(site, console):
    site.hold("keyed", "mine", text="mine")
    other = site.hold("media", "theirs", text="theirs")
    site.publish("press", "waiting")

    console.sign_in("keyed-only")
    for path in ("/", "/transactions", "/approvals", "/bulk", "/audit", "/search?q=theirs"):
        page = console.open(path)
        assert console.status == 200 and "media" not in page and "press" not in page, path
    for path in (page_of(other), f"{page_of(other)}/evidence"):
        assert "theirs" not in console.open(path) and console.status == 404

    console.open("/pause?provider=media&account=alice")
    console.submit("Not mine")
    assert console.status == 403

    console.open("/bulk")
    assert "RETRY was applied to 1" in console.submit("All of mine")
    console.until(lambda: site.published() == ["mine"])
    assert "DEFERRED" in console.sign_in("oncall", page_of(other))
