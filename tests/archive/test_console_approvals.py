"""Approving in the console."""

from console_site import PIXEL, page_of
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["console_fixtures"]

TIMES = 'at = "in 3h"\nnot_after = "in 5h"'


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


def test_a_review_shows_the_text_its_image_and_its_times(unstarted_site, console):
    site, text = unstarted_site, 'Say "hello".\n\n<b>Now</b>'
    site.serve_with("gallery", 'approval = ["post"]')
    site.publish_with_image("gallery", text, TIMES)
    (image,) = site.pubtx("list", "--intent", "launch/image")

    console.sign_in("no-payloads", "/approvals/review")
    assert console.texts(".content div.text") == [text]
    assert "the number of launch/image" in console.text(".content") and "null" not in console.text()
    assert "(in 2h)" in console.text(".times") and "(in 4h)" in console.text(".times")
    console.until(lambda: console.properties(".content img", "naturalWidth") == [1])

    console.submit("It will do")
    assert "file file shown to no-payloads" in console.open(page_of(image))
    assert "may not see payloads" in console.open(f"{page_of(image)}/file?name=file")


def test_a_whole_group_is_refused_and_its_caller_learns_why(site, console):
    site.publish_with_image("press", "Too soon")
    site.publish("press", "apart")

    console.sign_in("oncall", "/approvals")
    assert "CLOSE" not in console.follow("Review")
    assert console.text("#refuse button") == "Refuse these 2"
    with console.leaving():
        console.type("#refuse [name=note]", "Not before the embargo ends" + Keys.ENTER)
    assert console.text("h1") == "2 refused"
    for step in ("launch/image", "launch/post"):
        (seen,) = site.pubtx("get", "--intent", step)
        assert "refused by oncall: Not before the embargo ends" in seen["explanation"]
        assert seen["outcome"] == "OUTCOME_NOT_PUBLISHED"
    assert "Its approval was refused" in console.follow("launch/post")
    console.follow("Approvals")
    assert console.intents() == ["apart"] and site.published() == []


def test_a_decision_that_comes_second_names_the_first(site, console):
    batch = ["one", "three", "two"]
    site.publish_all("press", batch)
    console.sign_in("oncall", "/approvals/review")
    site.pubtx("approve", "--all", "--note", "Mine", "--yes", caller="author")
    page = console.submit("Mine too")
    assert "Already approved by author: 3" in page and "3 approved" not in page
    console.until(lambda: site.published() == batch)

    site.publish("press", "wanted", "--at", "in 3h")
    console.open("/approvals/review")
    site.pubtx("approve", "--all", "--note", "Yes", "--yes", caller="author")
    assert "already approved by author" in console.submit("No", "#refuse")
    assert site.pubtx("get", "--intent", "wanted")[0]["reason"] == "REASON_SCHEDULED"

    for form in ("#allow", "#refuse"):
        one = site.publish("press", f"unwanted{form[1:]}")["publish_transaction_id"]
        console.open("/approvals/review")
        site.pubtx("resolve", "close", one, "--note", "No", "--yes", caller="author")
        assert "already refused by author" in console.submit("Too late", form)


def test_a_double_click_counts_as_ones_own_decision(site, console):
    site.publish_all("press", ["one", "two"])
    console.sign_in("oncall", "/approvals/review")
    assert console.submit_twice("Fine", "#allow").startswith("2 approved")
    site.publish_all("press", ["three", "four"])
    console.open("/approvals/review")
    assert console.submit_twice("Not fine", "#refuse").startswith("2 refused")


def test_what_has_a_time_is_scheduled_whatever_else_it_waits_for(site, console):
    site.pubtx("pause", "media/alice", "--note", "Maintenance", caller="oncall")
    site.publish_with_image("media", "Behind its image", TIMES)
    site.publish("press", "unapproved", "--at", "in 7h")
    site.publish("keyed", "free", "--at", "in 9h", "--no-wait")

    console.sign_in("oncall", "/scheduled")
    assert console.texts("td[data-heading=Intent] a")[-3:] == ["launch/post", "unapproved", "free"]
    post, unapproved, free = console.texts("tbody tr")[-3:]
    assert "(in 2h)" in post and "needs launch/image" in post and "paused by oncall: Maintenance" in post
    assert "(in 6h)" in unapproved and "needs an approval" in unapproved and "paused" not in unapproved
    assert "(in 8h)" in free and "needs" not in free
