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
        assert not console.texts(actions), path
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
    assert console.status == 403 and not console.texts("main form")

    console.open("/bulk")
    assert "RETRY was applied to 1" in console.submit("All of mine")
    console.until(lambda: site.published() == ["mine"])
    assert "DEFERRED" in console.sign_in("oncall", page_of(other))


def test_a_read_only_operator_who_sees_payloads_is_offered_no_form(unstarted_site, console):
    site = unstarted_site
    (site.folder / "inspector.token").write_text("long-token-of-the-inspector")
    role = "operator = true\nread_only = true\npayloads = true"
    site.serve(f'[callers.inspector]\ntoken.file = "inspector.token"\naccounts = []\n{role}')
    site.publish("press", "waiting")
    edited = site.publish("media", "edited")
    site.ask_mock("PATCH", f"/media/news/posts/{edited['provider_resource_id']}", {"text": "Goodbye"})
    site.pubtx("audit", caller="oncall")

    console.sign_in("inspector")
    for path, status in ("/approvals/review", 403), ("/audit", 200), (page_of(edited), 200):
        console.open(path)
        assert (console.status, console.texts("main form")) == (status, []), path


def test_an_operator_of_one_provider_learns_no_name_of_a_step_at_another(site, console):
    site.hold("media", "merger-with-acme")
    site.hold("keyed", "own-step")
    after = ["--after", "merger-with-acme", "--after", "own-step"]
    one = site.publish("keyed", "follows", *after, "--at", "in 3h", "--no-wait")

    def check():
        for path in ("/scheduled", f"{page_of(one)}/evidence", page_of(one)):
            console.open(path)
            assert console.status == 200 and "acme" not in console.driver.page_source, path
        assert "(a step at another provider), own-step" in console.text("#summary")
        for command in ("get", "explain"):
            assert "acme" not in str(site.pubtx(command, one["publish_transaction_id"], caller="keyed-only"))
        assert "acme" not in str(site.pubtx("list", caller="keyed-only"))

    console.sign_in("keyed-only")
    check()
    assert console.texts("#publication") and not console.texts("#publication form")
    site.pubtx("cancel", "merger-with-acme")
    console.reload_until(lambda: "PREREQUISITE_FAILED" in console.text("h1"))
    check()
    assert "merger-with-acme" in console.sign_in("oncall", page_of(one))
