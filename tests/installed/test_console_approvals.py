"""Approving in the console."""

from base64 import b64decode

from console_site import page_of

pytest_plugins = ["console_fixtures"]

PIXEL = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def test_a_second_person_sees_the_exact_request_and_approves_it(site, console):
    one = site.publish("press", "statement", text="Prices rise by 2 %", caller="author")

    console.sign_in("author", page_of(one))
    assert not console.texts("#approve")
    console.open("/approvals/review")
    console.submit("My own")
    assert "submitted" in console.text("[role=alert]")
    assert site.published() == []

    console.sign_in("no-payloads", page_of(one))
    page = console.follow("Review and approve")
    assert f"POST {site.mock}/media/news/posts" in page and '{"text":"Prices rise by 2 %"}' in page
    assert "secret-of-alice" not in console.driver.page_source
    assert "1 approved" in console.submit("Legal agrees")
    console.until(lambda: site.published() == ["Prices rise by 2 %"])
    console.follow("statement")
    assert any("no-payloads" in entry and "Legal agrees" in entry for entry in console.texts("#timeline tr"))


def test_one_approval_covers_a_batch_and_nothing_else(site, console):
    batch = ["one", "three", "two"]
    site.publish_all("press", batch)
    site.publish("press", "apart", text="apart")

    assert "3 from app" in console.sign_in("oncall", "/approvals")
    page = console.follow("Review")
    assert all(f'{{"text":"{text}"}}' in page for text in batch) and "apart" not in page
    assert "3 approved" in console.submit("The campaign")
    console.until(lambda: site.published() == batch)
    console.follow("Approvals")
    assert console.intents() == ["apart"]


def test_the_approver_sees_the_files(site, console, tmp_path):
    (tmp_path / "logo.gif").write_bytes(PIXEL)
    file = ["--file", f"file={tmp_path}/logo.gif"]
    site.pubtx("publish", "press/alice", "image", "--intent", "logo", "--param", "board=news", *file)
    assert "logo.gif (image/gif" in console.sign_in("no-payloads", "/approvals/review")
    console.until(lambda: console.properties("main img", "naturalWidth") == [1])
