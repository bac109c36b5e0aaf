"""`pubtx apply` of a file that was edited after it was published."""

import json
import shutil

import pytest
from board import LOSE_RESPONSE, named, standing, unstarted_pubtx
from conftest import until

pubtx = pytest.fixture(unstarted_pubtx)
STEPS = """
name = "launch"

[steps.post]
to = "news/alice"
operation = "post"
payload = { title = "Title", text = "TEXT" }

[steps.link]
to = "blog/alice"
operation = "post"
payload = { text = "See ${post.url}" }
"""


def apply(pubtx, text, *flags, code=0, steps=STEPS):
    (pubtx.folder / "launch.toml").write_text(steps.replace("TEXT", text))
    return pubtx.cli("apply", "launch.toml", *flags, caller="author", code=code)


def methods(board):
    return [method for method, _, _ in board.writes]


def test_it_is_refused_then_amended_once(pubtx):
    apply(pubtx.start(), "frist")
    for flags, code in ([], 1), (["--dry-run"], 1), (["--amend", "--dry-run"], 0):
        shown = apply(pubtx, "first", *flags, code=code)
        assert '- text: "frist"' in shown and '+ text: "first"' in shown and "- title" not in shown
    assert methods(pubtx.news) == ["POST"]
    pubtx.news.fault = lambda method, path: LOSE_RESPONSE if method == "PATCH" else None
    for flags in ["--amend"], ["--amend"], []:
        apply(pubtx, "first", *flags)
        assert (pubtx.news.texts(), methods(pubtx.news)) == (["first"], ["POST", "PATCH"])
    apply(pubtx, "frist", code=1)
    apply(pubtx, "frist", "--amend")
    assert (pubtx.news.texts(), methods(pubtx.blog)) == (["frist"], ["POST"])


def test_an_amendment_keeps_its_references(pubtx):
    apply(pubtx.start(), "first")
    for flags in ["--amend"], []:
        apply(pubtx, "first", *flags, steps=STEPS.replace("See", "Read"))
        assert pubtx.blog.texts() == [f"Read {pubtx.news.posts['1']['url']}"]


def test_what_an_amendment_cannot_do_is_refused(pubtx):
    apply(pubtx.start(), "first")
    for old, new in ("news/alice", "news/bob"), ('title = "Title", ', ""):
        assert "DUPLICATE_BLOCKED" in apply(pubtx, "second", "--amend", steps=STEPS.replace(old, new), code=1)
    assert methods(pubtx.news) == ["POST"]


@pytest.mark.parametrize(("flags", "code"), [(["--cancel"], 6), (["--withdraw", "--no-wait"], 0)])
def test_an_unsent_edit_is_cancelled_with_its_file(pubtx, flags, code):
    apply(pubtx.start(), "first")
    pubtx.news.fault = lambda method, path: 401 if method == "PATCH" else None
    apply(pubtx, "second", "--amend", code=3)
    apply(pubtx, "second", *flags, code=code)
    edit = pubtx.call("GetTransaction", {"publishIntentId": "launch/post#edit-1"}, "author")["transaction"]
    assert standing(edit) == "CANCELLED"


def test_a_held_amendment_is_not_repeated(pubtx):
    apply(pubtx.start(), "first")
    pubtx.start(news="approval = true")
    for _ in range(2):
        apply(pubtx, "second", "--amend", code=3)
    assert "1 approved" in pubtx.cli("approve", "--all", "--note", "x", "--yes")
    apply(pubtx, "second")
    assert (pubtx.news.texts(), methods(pubtx.news)) == (["second"], ["POST", "PATCH"])


@pytest.mark.parametrize(
    "edited", [STEPS.replace("TEXT", "second"), STEPS.replace("{ title", "{ tag = 1, title")]
)
def test_an_edit_that_was_taken_back_is_not_left_to_be_sent(pubtx, edited):
    apply(pubtx.start(), "first")
    apply(pubtx.start(news="approval = true"), "first", "--amend", steps=edited, code=3)
    assert "#edit-1 is not sent yet" in apply(pubtx, "first", code=1)
    apply(pubtx, "first", "--amend")
    pubtx.cli("approve", "--all", "--note", "x", "--yes")
    apply(pubtx, "first")
    assert (pubtx.news.texts(), methods(pubtx.news)) == (["first"], ["POST"])


def test_a_refused_edit_cancels_nothing(pubtx):
    apply(pubtx.start(), "first")
    apply(pubtx.start(news="approval = true"), "second", "--amend", code=3)
    apply(pubtx, "second", "--amend", steps=STEPS.replace("{ title", "{ slug = 1, title"), code=1)
    assert "1 approved" in pubtx.cli("approve", "--all", "--note", "x", "--yes")


DRAFT = """
name = "launch"
steps.show = { amends = "post", payload = { title = "Live" } }

[steps.post]
to = "news/alice"
operation = "post"
payload = { slug = "fixed", title = "Draft", text = "TEXT" }
"""


@pytest.mark.parametrize("is_dropped", [False, True])
def test_an_edit_leaves_what_a_later_step_has_set(pubtx, is_dropped):
    apply(pubtx.start(retention="1s" if is_dropped else "1d"), "first", steps=DRAFT)
    post = pubtx.call("GetTransaction", {"publishIntentId": "launch/post"}, "author")["transaction"]
    until(lambda: not (is_dropped and pubtx.call("GetEvidence", named(post))["payload"]))
    for flags in ["--amend"], []:
        apply(pubtx, "first", *flags, steps=DRAFT.replace("{ slug", "{ uncompared = 1, slug"))
    assert [pubtx.news.posts["1"][name] for name in ("title", "uncompared")] == ["Live", 1]
    assert methods(pubtx.news) == ["POST", "PATCH", "PATCH"]


def test_a_field_is_left_to_a_later_step_only_once_that_has_its_turn(pubtx):
    scheduled = DRAFT.replace('amends = "post"', 'amends = "post", at = 2099-01-01T00:00:00Z')
    apply(pubtx.start(), "first", steps=scheduled, code=5)
    apply(pubtx, "first", "--amend", steps=scheduled.replace("Draft", "Better"), code=5)
    assert pubtx.news.posts["1"]["title"] == "Better"

    live = DRAFT.replace("launch", "other")
    apply(pubtx, "first", steps=live)
    edited = live.replace("Draft", "Better")
    assert "title is left as a later step" in apply(pubtx, "second", "--amend", steps=edited)
    assert [pubtx.news.posts["2"][name] for name in ("title", "text")] == ["Live", "second"]
    apply(pubtx, "second", "--amend", steps=edited.replace("steps.show", "# steps.show"))
    assert pubtx.news.posts["2"]["title"] == "Better"


def test_a_scheduled_withdrawal_does_not_delay_one_for_now(pubtx):
    apply(pubtx.start(), "first")
    pubtx.cli("withdraw", "launch/link", "--at", "in 100d", "--no-wait", caller="author")
    apply(pubtx, "first", "--withdraw")
    assert not (pubtx.news.posts or pubtx.blog.posts)


def test_a_new_edit_replaces_an_unsent_one(pubtx):
    apply(pubtx.start(), "first")
    apply(pubtx.start(news="approval = true"), "second", "--amend", code=3)
    shown = apply(pubtx, "third", "--amend", code=3)
    assert '- text: "first"' in shown and '+ text: "third"' in shown
    assert "1 approved" in pubtx.cli("approve", "--all", "--note", "x", "--yes")
    apply(pubtx, "third")
    assert (pubtx.news.texts(), methods(pubtx.news)) == (["third"], ["POST", "PATCH"])


def test_line_ends_are_no_edit(pubtx):
    steps = STEPS.replace('"TEXT"', '"""one\nTEXT"""')
    apply(pubtx.start(), "two", steps=steps)
    apply(pubtx, "two", steps=steps.replace("\n", "\r\n"))
    assert (pubtx.news.texts(), methods(pubtx.news)) == (["one\ntwo"], ["POST"])


@pytest.mark.parametrize("flag", ["--amend", "--withdraw"])
def test_a_held_change_that_is_in_the_way_is_named(pubtx, flag):
    apply(pubtx.start(), "first")
    pubtx.news.fault = lambda method, path: 401 if method == "PATCH" else None
    pubtx.change("by-hand", amends="launch/post", payload={"title": "Other"})
    assert "DEFERRED  CREDENTIALS_REFUSED" in apply(pubtx, "second", flag, code=3)
    assert "CREDENTIALS_REFUSED" in pubtx.cli("withdraw", "launch/post", caller="author", code=3)
    assert pubtx.news.texts() == ["first"]


IMAGES = """
[steps.images]
to = "news/alice"
operation = "image"
files = { file = "dist/*.png" }
at = 2099-01-01T00:00:00Z
"""


@pytest.mark.parametrize(("flag", "code"), [("--cancel", 6), ("--withdraw", 0)])
@pytest.mark.parametrize("left", [[], ["b.png", "new.png"]])
def test_a_publication_is_stopped_without_its_files(pubtx, flag, code, left):
    def build(*names):
        shutil.rmtree(pubtx.folder / "dist", ignore_errors=True)
        (pubtx.folder / "dist").mkdir()
        for name in names:
            (pubtx.folder / "dist" / name).write_text(name)

    steps = STEPS + IMAGES
    build("a.png", "b.png")
    apply(pubtx.start(), "first", steps=steps, code=5)
    build(*left)
    apply(pubtx, "first", flag, steps=steps, code=code)
    for name in "a.png", "b.png":
        image = pubtx.call("GetTransaction", {"publishIntentId": f"launch/images/{name}"}, "author")
        assert standing(image["transaction"]) == "CANCELLED"
    assert pubtx.news.texts() == (["first"] if flag == "--cancel" else [])


def test_a_step_with_no_read_back_does_not_stop_a_withdrawal(pubtx):
    steps = f'{STEPS}[steps.blob]\nto = "news/alice"\noperation = "blob"\nfiles.file = "board.toml"'
    apply(pubtx.start(), "first", steps=steps)
    assert "launch/blob stays" in apply(pubtx, "first", "--withdraw", steps=steps)
    assert not pubtx.news.posts


def test_withdrawing_takes_the_last_step_down_first(pubtx):
    apply(pubtx.start(), "first")
    apply(pubtx, "second", "--amend")
    links_left = []
    pubtx.news.fault = lambda method, path: links_left.extend(
        pubtx.blog.texts() if method == "DELETE" else []
    )
    apply(pubtx, "second", "--withdraw", "--dry-run")
    assert pubtx.news.posts and pubtx.blog.posts
    for _ in range(2):
        apply(pubtx, "second", "--withdraw")
    assert not (pubtx.news.posts or pubtx.blog.posts or links_left)
    apply(pubtx, "third", "--amend", code=7)
    assert methods(pubtx.news) == ["POST", "PATCH", "DELETE"]


def test_a_withdrawn_file_is_not_reported_as_published(pubtx):
    apply(pubtx.start(), "first")
    apply(pubtx, "first", "--withdraw")
    assert "WITHDRAWN" in apply(pubtx, "first", code=7)
    assert methods(pubtx.news) == ["POST", "DELETE"]


def test_only_the_edited_row_is_amended(pubtx):
    def rows(*texts, flags=(), code=0):
        lines = [json.dumps({"intent": f"row{n}", "payload": {"text": text}}) for n, text in enumerate(texts)]
        (pubtx.folder / "rows.jsonl").write_text("\n".join(lines))
        pubtx.cli("apply", "rows.jsonl", "--to", "news/alice", "--operation", "post", *flags, code=code)

    pubtx.start()
    rows("a", "b")
    rows("a", "c", "d", code=1)
    assert pubtx.news.texts() == ["a", "b"]
    for _ in range(2):
        rows("a", "c", "d", flags=["--amend"])
    assert (pubtx.news.texts(), len(pubtx.news.writes)) == (["a", "c", "d"], 4)
    results = (pubtx.folder / "rows.results.csv").read_text().splitlines()
    assert len(results) == 4 and all(f"row{n}" in line for n, line in enumerate(results[1:]))
