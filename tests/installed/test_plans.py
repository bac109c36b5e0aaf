"""After `pubtx apply`, what will go out is what the file says, or it has failed and said why."""

import sqlite3
import subprocess
from contextlib import closing
from hashlib import sha256

import pytest
from board import ASSETS_AND_NOTES, LOSE_RESPONSE, intent, named, standing, unstarted_pubtx
from conftest import free_port, until

pubtx = pytest.fixture(unstarted_pubtx)
LATER, MUCH_LATER, LONG_AGO = "2098-01-01T09:00:00Z", "2099-01-01T09:00:00Z", "2001-01-01T09:00:00Z"
APPLY_ROWS = ["apply", "rows.csv", "--to", "news/alice", "--operation", "post"]
THREAD = """
name = "launch"
steps.post = { to = "news/alice", operation = "post", payload.text = "TEXT", at = "WHEN" }
steps.link = { to = "blog/alice", operation = "post", payload.text = "See ${post.url}" }
"""
RELEASE = """
name = "v1"
steps.draft = { to = "news/alice", operation = "post", payload = { text = "Notes", title = "Draft" } }
steps.show = { amends = "draft", after = "assets", payload.title = "Live" }
steps.tell = { to = "blog/alice", operation = "post", after = "show", payload.text = "Out" }

[steps.assets]
to = "news/alice"
operation = "asset"
after = "draft"
params.name = "v1/${file.name}"
files.file = "*.png"
"""
LOGO = """
name = "site"
steps.logo = { to = "news/alice", operation = "asset", params.name = "v1/a.png", files.file = "a.png", at = "WHEN" }
"""


def write_rows(pubtx, *lines):
    (pubtx.folder / "rows.csv").write_text("\n".join(["intent,payload.text,at", *lines]))


def rows(pubtx, lines, *flags, code=0):
    write_rows(pubtx, *lines)
    return pubtx.cli(*APPLY_ROWS, *flags, caller="author", code=code)


def steps(pubtx, text, *flags, code=0):
    (pubtx.folder / "steps.toml").write_text(text)
    return pubtx.cli("apply", "steps.toml", *flags, caller="author", code=code)


def thread(pubtx, text, when, *flags, code=0):
    return steps(pubtx, THREAD.replace("TEXT", text).replace("WHEN", when), *flags, code=code)


def release(pubtx, *flags, text=RELEASE, code=0, **files):
    for name, content in files.items():
        (pubtx.folder / f"{name}.png").write_text(content)
    return steps(pubtx, text, *flags, code=code)


def logo(pubtx, when, *flags, code=0, **files):
    return release(pubtx, *flags, text=LOGO.replace("WHEN", when), code=code, **files)


def schedule_a_new_logo(pubtx):
    """Returns the withdrawal that is to make room for it."""
    logo(pubtx.start(operations=ASSETS_AND_NOTES), "", a="old")
    logo(pubtx, LATER, "--amend", a="new", code=5)
    return pubtx.step("site/logo#withdrawal-1")


def send_now(pubtx, *names):
    for name in names:
        pubtx.settled(pubtx.call("MoveTransaction", named(pubtx.step(name)), "author")["transaction"])


def approve(pubtx):
    return pubtx.cli("approve", "--all", "--note", "x", "--yes")


def methods(board):
    return [method for method, _, _ in board.writes]


def assets(board):
    return sorted((image["name"], image["sha256"]) for image in board.held["images"].values())


def as_assets(**files):
    return [(f"v1/{name}.png", sha256(content.encode()).hexdigest()) for name, content in files.items()]


def refuse(board, refused, status):
    board.fault = lambda method, path: status if method == refused else None


def test_a_row_is_moved_and_goes_out_once(pubtx):
    rows(pubtx.start(), [f"a,one,{LATER}"], code=5)
    first = pubtx.step("a")
    assert "is moved" in rows(pubtx, [f"a,one,{MUCH_LATER}"], "--dry-run")
    assert pubtx.step("a")["sendAfterTime"] == LATER
    rows(pubtx, [f"a,one,{MUCH_LATER}"], code=5)
    pubtx.publish("a", payload={"text": "one"}, sendAfterTime=LATER, wait="0s")
    assert (pubtx.get(first)["sendAfterTime"], pubtx.news.writes) == (MUCH_LATER, [])
    assert pubtx.entries(first, "2099")
    for _ in range(2):
        rows(pubtx, ["a,one,"])
    assert (standing(pubtx.get(first)), methods(pubtx.news)) == ("VERIFIED", ["POST"])


def test_a_time_from_the_clock_changes_only_with_its_text(pubtx):
    pubtx.start()
    times = []
    for line in "a,one,in 200d", "a,one,in 200d", "a,two,in 200d", "a,two,in 300d":
        rows(pubtx, [line], code=5)
        times.append(pubtx.step("a")["sendAfterTime"])
    assert times[0] == times[1] == times[2] < times[3]


def test_an_unsent_step_is_replaced_with_those_that_wait_for_it(pubtx):
    thread(pubtx.start(), "frist", LATER, code=5)
    old = [pubtx.step(f"launch/{name}") for name in ("post", "link")]
    thread(pubtx, "first", LATER, code=5)
    assert [standing(pubtx.get(one)) for one in old] == ["CANCELLED REPLACED"] * 2
    thread(pubtx, "first", "")
    assert (pubtx.news.texts(), pubtx.blog.texts()) == (["first"], [f"See {pubtx.news.posts['1']['url']}"])


@pytest.mark.parametrize(("status", "code"), [(422, 4), (401, 3)])
def test_a_failed_or_held_step_is_replaced(pubtx, status, code):
    refuse(pubtx.start().news, "POST", status)
    thread(pubtx, "frist", "", code=code)
    refuse(pubtx.news, None, None)
    thread(pubtx.start(), "first", "")
    assert (pubtx.news.texts(), len(pubtx.blog.posts)) == (["first"], 1)


def test_an_edit_that_races_its_send_publishes_one_text(pubtx):
    def apply(name, text):
        request = intent(name, payload={"text": f"{name} {text}"}, wait=None)
        return pubtx.call(
            "ApplyPlan", {"plan": name, "steps": [{"request": request}], "wait": "0s"}, "author"
        )

    pubtx.start()
    wanted = []
    for name in "abcdefghij":
        apply(name, "old")
        wanted.append(f"{name} {'old' if apply(name, 'new')['stopped'] else 'new'}")
        pubtx.settled(pubtx.step(name))
    assert pubtx.news.texts() == wanted


def test_a_cancel_stands_until_the_row_is_edited(pubtx):
    rows(pubtx.start(), [f"a,one,{LATER}"], code=5)
    pubtx.cli("cancel", "a", caller="author")
    rows(pubtx, [f"a,one,{LATER}"], code=4)
    rows(pubtx, ["a,two,"])
    assert pubtx.news.texts() == ["two"]


def test_a_cancel_stands_when_only_its_prerequisite_is_edited(pubtx):
    thread(pubtx.start(), "frist", LATER, code=5)
    pubtx.cli("cancel", "launch/link", caller="author")
    thread(pubtx, "first", "", code=7)
    assert (pubtx.news.texts(), pubtx.blog.writes) == (["first"], [])


def test_a_spent_row_is_renewed(pubtx):
    refuse(pubtx.start().news, "POST", 429)
    rows(pubtx, ["a,one,"], code=3)
    refuse(pubtx.news, None, None)
    rows(pubtx, ["a,one,"])
    assert pubtx.news.texts() == ["one"]


def test_a_row_in_doubt_stops_the_whole_file(pubtx):
    pubtx.start().news.fault = lambda method, path: LOSE_RESPONSE if method == "POST" else 500
    rows(pubtx, ["a,frist,"], code=3)
    for flags in [], ["--amend"]:
        shown = rows(pubtx, ["a,first,", "b,new,"], *flags, code=1)
        assert "rows.csv:2" in shown and pubtx.step("a")["publishTransactionId"] in shown
    assert methods(pubtx.news) == ["POST"]
    assert pubtx.refusal("GetTransaction", {"publishIntentId": "b"}, "author")[0] == 404


def test_a_dropped_row_is_kept_or_pruned_and_can_come_back(pubtx):
    both = ["a,one,", f"b,two,{LATER}"]
    rows(pubtx.start(), both, code=5)
    for flags in [], ["--dry-run"]:
        assert "b: it is gone" in rows(pubtx, ["a,one,", "c,new,"], *flags, code=1)
    for flags in ["--keep"], ["--prune", "--dry-run"]:
        rows(pubtx, both[:1], *flags)
        assert standing(pubtx.step("b")).endswith("SCHEDULED")
    for flags in ["--prune"], []:
        rows(pubtx, both[:1], *flags)
        assert pubtx.step("b")["state"] == "STATE_CANCELLED"
    assert pubtx.news.texts() == ["one"]
    rows(pubtx, both, code=5)
    send_now(pubtx, "b")
    assert pubtx.news.texts() == ["one", "two"]


def test_a_pruned_row_that_comes_back_long_after_its_time_stops(pubtx):
    both = [f"a,one,{LONG_AGO}", f"b,two,{LATER}"]
    rows(pubtx.start(news="approval = true"), both, "--allow-past", code=3)
    rows(pubtx, both[1:], "--prune", code=3)
    assert "--allow-past" in rows(pubtx, both, code=1)
    assert pubtx.step("a")["state"] == "STATE_CANCELLED"


@pytest.mark.parametrize("flag", ["--cancel", "--withdraw"])
def test_stopping_a_file_names_an_unsent_row_that_is_gone_from_it(pubtx, flag):
    both = [f"a,one,{LATER}", f"b,two,{LATER}"]
    rows(pubtx.start(), both, code=5)
    assert "b is gone from the file" in rows(pubtx, both[:1], flag, code=7)
    assert pubtx.step("a")["state"] == "STATE_CANCELLED"
    assert standing(pubtx.step("b")).endswith("SCHEDULED")


def test_pruning_a_row_in_doubt_is_no_success(pubtx):
    rows(pubtx.start(), ["a,one,"])
    pubtx.news.fault = lambda method, path: LOSE_RESPONSE if method == "POST" else 500
    rows(pubtx, ["a,one,", "b,two,"], code=3)
    shown = rows(pubtx, ["a,one,"], "--prune", code=7)
    assert "b is in doubt" in shown and pubtx.step("b")["publishTransactionId"] in shown


def test_pruning_names_what_waits_for_the_row(pubtx):
    both = ["a,one,", f"b,two,{LATER}"]
    rows(pubtx.start(), both, code=5)
    follower = pubtx.publish("follower", after=["b"], wait="0s")
    assert "follower is cancelled" in rows(pubtx, both[:1], "--prune")
    assert pubtx.get(follower)["state"] == "STATE_CANCELLED"


def test_a_row_is_not_pruned_while_another_in_the_file_waits_for_it(pubtx):
    sheet, headings = pubtx.start().folder / "rows.csv", "intent,payload.text,at,after"
    sheet.write_text(f"{headings}\na,one,{LATER},\nb,two,,a")
    pubtx.cli(*APPLY_ROWS, caller="author", code=5)
    sheet.write_text(f"{headings}\nb,two,,a")
    assert "it waits for a, which is gone" in pubtx.cli(*APPLY_ROWS, "--prune", caller="author", code=1)
    assert standing(pubtx.step("a")).endswith("SCHEDULED")


def test_an_emptied_sheet_is_taken_only_to_prune(pubtx):
    rows(pubtx.start(), [f"a,one,{LATER}"], code=5)
    assert "has no rows" in rows(pubtx, [], code=1)
    rows(pubtx, [], "--prune")
    assert pubtx.step("a")["state"] == "STATE_CANCELLED"


def test_a_withdrawal_step_that_stops_an_unsent_post_is_a_success(pubtx):
    text = THREAD.replace("WHEN", LATER).partition("steps.link")[0]
    steps(pubtx.start(), text, code=5)
    for _ in range(2):
        steps(pubtx, text + 'steps.removal.withdraws = "post"')
    assert (pubtx.step("launch/post")["state"], pubtx.news.writes) == ("STATE_CANCELLED", [])


def test_a_published_row_under_a_new_id_is_not_published_again(pubtx):
    rows(pubtx.start(), ["007,one,", "008,two,"])
    rows(pubtx, ["008,two,"], "--prune")
    for flags in [], ["--prune"]:
        assert '"007"' in rows(pubtx, ["7,one,", "8,two,"], *flags, code=1)
    assert pubtx.news.texts() == ["one", "two"]
    rows(pubtx, ["7,one,"], "--keep")
    assert pubtx.news.texts() == ["one", "one", "two"]


def test_a_renamed_sheet_keeps_its_plan(pubtx):
    rows(pubtx.start(), ["a,one,", f"b,two,{LATER}"], code=5)
    write_rows(pubtx, "a,one,")
    (pubtx.folder / "rows.csv").rename(pubtx.folder / "final.csv")
    assert "b: it is gone" in pubtx.cli("apply", "final.csv", *APPLY_ROWS[2:], caller="author", code=1)


def test_a_time_long_past_needs_a_flag(pubtx):
    rows(pubtx.start(), [f"a,one,{LATER}"], code=5)
    past = [f"a,one,{LONG_AGO}", f"b,two,{LONG_AGO}"]
    shown = rows(pubtx, past, code=1)
    assert "--allow-past" in shown and "rows.csv:2" in shown and "line 3" in shown and not pubtx.news.writes
    for flags in ["--allow-past"], []:
        rows(pubtx, past, *flags)
    assert pubtx.news.texts() == ["one", "two"]


def test_an_amendment_by_hand_is_seen(pubtx):
    rows(pubtx.start(), ["a,one,"])
    pubtx.cli("amend", "a", "--intent", "fix", "--payload", '{"text": "by hand"}', caller="author")
    assert '- text: "by hand"' in rows(pubtx, ["a,one,"], code=1)
    rows(pubtx, ["a,by hand,"])
    assert methods(pubtx.news) == ["POST", "PATCH"]
    rows(pubtx, ["a,one,"], "--amend")
    assert pubtx.news.texts() == ["one"]


def test_a_name_leads_to_the_newest_revision(pubtx):
    pubtx.start()
    for text in "old", "new":
        rows(pubtx, [f"a,{text} a,{LATER}", f"b,{text} b,{LATER}"], code=5)
    pubtx.cli("get", "a", caller="author", code=5)
    pubtx.cli("cancel", "b", caller="author")
    assert pubtx.step("b")["reason"] != "REASON_REPLACED" and pubtx.step("b")["state"] == "STATE_CANCELLED"
    follower = pubtx.publish("follower", "blog/alice", after=["a"], wait="0s")
    send_now(pubtx, "a")
    pubtx.settled(follower)
    assert (pubtx.news.texts(), pubtx.blog.texts()) == (["new a"], ["follower"])
    pubtx.cli("amend", "a", "--intent", "fix", "--payload", '{"text": "fixed"}', caller="author")
    assert pubtx.news.texts() == ["fixed"]
    pubtx.cli("withdraw", "a", caller="author")
    assert not pubtx.news.posts


@pytest.mark.parametrize("edited", [f"a,two,{MUCH_LATER}", "a,one,"])
def test_an_approval_is_not_for_another_text_or_an_earlier_time(pubtx, edited):
    rows(pubtx.start(news="approval = true"), [f"a,one,{MUCH_LATER}"], code=3)
    approve(pubtx)
    rows(pubtx, [f"a,one,{MUCH_LATER}"], code=5)
    rows(pubtx, [edited], code=3)
    assert not pubtx.news.writes and "1 approved" in approve(pubtx)


def test_a_file_is_added_to_a_glob_and_replaced_in_it(pubtx):
    release(pubtx.start(operations=ASSETS_AND_NOTES), a="A", b="B")
    release(pubtx, c="C")
    assert "--amend" in release(pubtx, b="mended", code=1)
    assert assets(pubtx.news) == as_assets(a="A", b="B", c="C")
    for flags in ["--amend"], []:
        release(pubtx, *flags)
        assert assets(pubtx.news) == as_assets(a="A", b="mended", c="C")
    assert (methods(pubtx.news).count("PATCH"), pubtx.blog.texts()) == (1, ["Out"])
    release(pubtx, "--withdraw")
    assert not (assets(pubtx.news) or pubtx.news.posts or pubtx.blog.posts)


def test_two_files_with_one_unique_name_are_refused(pubtx):
    text = RELEASE.replace("${file.name}", "key")
    shown = release(pubtx.start(operations=ASSETS_AND_NOTES), text=text, a="A", b="B", code=1)
    assert "same unique name" in shown and not pubtx.news.writes


def test_a_new_file_with_the_unique_name_of_a_recorded_one_is_refused(pubtx):
    text = RELEASE.replace("${file.name}", "key")
    release(pubtx.start(operations=ASSETS_AND_NOTES), text=text, b="B")
    writes = list(pubtx.news.writes)
    assert "same unique name as v1/assets/b.png" in release(pubtx, text=text, a="A", code=1)
    assert pubtx.news.writes == writes


def test_a_new_file_is_moved_with_the_withdrawal_of_the_old_one(pubtx):
    withdrawal = schedule_a_new_logo(pubtx)
    logo(pubtx, MUCH_LATER, code=5)
    assert (pubtx.get(withdrawal)["sendAfterTime"], assets(pubtx.news)) == (MUCH_LATER, as_assets(a="old"))
    logo(pubtx, "")
    assert assets(pubtx.news) == as_assets(a="new")


def test_a_new_file_is_cancelled_with_the_withdrawal_of_the_old_one(pubtx):
    withdrawal = schedule_a_new_logo(pubtx)
    logo(pubtx, LATER, "--cancel", code=6)
    assert (pubtx.get(withdrawal)["state"], assets(pubtx.news)) == ("STATE_CANCELLED", as_assets(a="old"))


def test_a_new_file_is_pruned_with_the_withdrawal_of_the_old_one(pubtx):
    withdrawal = schedule_a_new_logo(pubtx)
    steps(pubtx, THREAD.replace("launch", "site").replace("WHEN", ""), "--prune")
    assert (pubtx.get(withdrawal)["state"], assets(pubtx.news)) == ("STATE_CANCELLED", as_assets(a="old"))


def test_a_release_outlasts_its_assets_though_one_was_withdrawn_earlier(pubtx):
    release(pubtx.start(operations=ASSETS_AND_NOTES), a="A", b="B", c="C")
    pubtx.cli("withdraw", "v1/assets/b.png", caller="author")
    pubtx.news.fault = lambda method, path: 422 if method == "DELETE" and "images" in path else None
    release(pubtx, "--withdraw", code=7)
    assert (pubtx.news.texts(), pubtx.blog.texts()) == (["Notes"], [])
    refuse(pubtx.news, None, None)
    release(pubtx, "--withdraw")
    assert not (assets(pubtx.news) or pubtx.news.posts) and pubtx.news.writes[-1][1] == "/posts/1"


def test_a_refused_withdrawal_stops_no_other_row(pubtx):
    lines = [f"r{number},text {number}," for number in range(20)]
    rows(pubtx.start(), lines)
    stuck = next(post["id"] for post in pubtx.news.posts.values() if post["text"] == "text 17")
    pubtx.news.fault = lambda method, path: 422 if (method, path) == ("DELETE", f"/posts/{stuck}") else None
    assert "r17" in rows(pubtx, lines, "--withdraw", code=7)
    assert pubtx.news.texts() == ["text 17"]


def test_variables_come_from_the_environment_a_file_and_a_flag(pubtx, monkeypatch):
    text = """
        name = "demo-${vars.version}"
        vars = { version.env = "VERSION", notes.file = "NOTES.md", who = "all" }
        steps.post = { to = "news/alice", operation = "post", payload.text = "${vars.notes} ${vars.who} $${X}" }
    """
    (pubtx.start().folder / "NOTES.md").write_text('"${vars.who}"')
    monkeypatch.delenv("VERSION", raising=False)
    assert "VERSION is not set" in steps(pubtx, text, code=1)
    monkeypatch.setenv("VERSION", "1")
    assert "${X}" in steps(pubtx, text.replace("$$", "$"), code=1)
    steps(pubtx, text)
    steps(pubtx, text, "--var", "version=2", "--var", "who=${post.id}")
    assert pubtx.news.texts() == ['"${vars.who}" ${post.id} ${X}', '"${vars.who}" all ${X}']


def test_each_account_takes_its_own_upload_which_waits_for_its_post(pubtx):
    text = """
        name = "launch"
        steps.blob = { to = ["news/alice", "news/bob"], operation = "blob", files.file = "board.toml" }
        steps.post = { to = ["news/alice", "news/bob"], operation = "post", payload.text = "${blob.id}", at = "WHEN" }
    """
    steps(pubtx.start(), text.replace("WHEN", LATER), code=5)
    assert not pubtx.news.writes
    steps(pubtx, text.replace("WHEN", ""))
    uploaders = {
        post["author"]: pubtx.news.held["images"][post["text"]]["author"]
        for post in pubtx.news.posts.values()
    }
    assert uploaders == {"alice": "alice", "bob": "bob"}


def test_the_limits_of_a_profile_are_checked_when_a_step_is_recorded(pubtx):
    pubtx.start(operations=ASSETS_AND_NOTES)
    for name, size in ("fits.png", 1024), ("big.png", 1025), ("text.txt", 1):
        (pubtx.folder / name).write_text("x" * size)
    table = ["intent,operation,payload.text,params.name,files.file,at"]
    good = ["a,note,e\u0301e\u0301e\u0301e\u0301e\u0301,,,", "b,asset,,b,fits.png,"]
    bad = [f"c,note,sixsix,,,{LATER}", f"d,asset,,d,big.png,{LATER}", f"e,asset,,e,text.txt,{LATER}"]
    (pubtx.folder / "rows.csv").write_text("\n".join(table + good + bad))
    shown = pubtx.cli(*APPLY_ROWS, code=1)
    assert all(cause in shown for cause in ("6 characters", "1025 bytes", "is text/plain"))
    assert not pubtx.news.writes
    (pubtx.folder / "rows.csv").write_text("\n".join(table + good))
    pubtx.cli(*APPLY_ROWS)
    assert len(pubtx.news.writes) == 2


def test_a_plan_is_applied_moved_and_withdrawn_over_http(pubtx):
    def apply(text, **fields):
        first = intent("a", payload={"text": text}, sendAfterTime=LATER, wait=None)
        both = [{"request": first}, {"request": intent("b", after=["a"], wait=None)}]
        answer = pubtx.call("ApplyPlan", {"plan": "p", "steps": both, "wait": "0s"} | fields, "author")
        return answer["stopped"], [step["action"].removeprefix("ACTION_") for step in answer["steps"]]

    pubtx.start()
    assert apply("frist", validateOnly=True) == apply("frist") == (False, ["RECORD"] * 2)
    assert apply("first") == (False, ["REPLACE"] * 2)
    assert apply("first") == (False, ["LEAVE"] * 2)
    assert pubtx.refusal("MoveTransaction", named(pubtx.step("a")), "stranger")[0] == 404
    send_now(pubtx, "a")
    pubtx.settled(pubtx.step("b"))
    pubtx.refusal("MoveTransaction", named(pubtx.step("a")) | {"sendAfterTime": LATER}, "author")
    assert apply("second") == (True, ["STOP", "LEAVE"])
    assert pubtx.news.texts() == ["b", "first"]
    for which in named(pubtx.step("a")), {"names": {"plan": "p"}}:
        for step in pubtx.call("WithdrawPublication", which, "author")["steps"]:
            pubtx.settled(step["transaction"])
    assert [write[:2] for write in pubtx.news.writes[2:]] == [("DELETE", "/posts/2"), ("DELETE", "/posts/1")]


def test_a_publication_is_cancelled_by_its_names(pubtx):
    for text in "frist", "first":
        thread(pubtx.start(), text, LATER, code=5)
    answer = pubtx.call("CancelPublication", {"names": {"steps": ["launch/post", "launch/link"]}}, "author")
    assert [step["state"] for step in answer["steps"]] == ["STATE_CANCELLED"] * 2
    assert "launch" not in pubtx.cli("list", "--scheduled")


def test_a_plan_of_several_calls_is_edited_whole_or_not_at_all(pubtx):
    lines = [f"r{number},text {number},{LATER}" for number in range(1010)]
    rows(pubtx.start(), lines, "--no-wait")
    edited = ["r1,text 1,", *lines[2:-3], "r1007,mended,", f"r1008,text 1008,{MUCH_LATER}"]
    assert "rows.csv:1010" in rows(pubtx, [*edited, f"late,late,{LONG_AGO}"], "--prune", code=1)
    assert pubtx.step("r1")["sendAfterTime"] == pubtx.step("r0")["sendAfterTime"] == LATER
    rows(pubtx, edited, "--prune", "--no-wait")
    until(lambda: pubtx.news.texts() == ["mended", "text 1"])
    assert [pubtx.step(name)["state"] for name in ("r0", "r1009")] == ["STATE_CANCELLED"] * 2
    assert pubtx.step("r1008")["sendAfterTime"] == MUCH_LATER


def test_it_says_why_it_waits_and_outlasts_a_restart(pubtx):
    def read_until(words):
        while words not in said[-1]:
            said.append(apply.stdout.readline())
            assert said[-1], said

    pubtx.configure(port=free_port())
    config = pubtx.folder / "pubtx.toml"
    config.write_text(config.read_text().replace('"50ms", max_sends = 2', '"2s", max_sends = 100'))
    refuse(pubtx.start().news, "POST", 429)
    write_rows(pubtx, "a,one,")
    output, said = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}, [""]
    command = ["pubtx", *APPLY_ROWS, "--wait", "2m"]
    with subprocess.Popen(command, cwd=pubtx.folder, env=pubtx.variables("author"), **output) as apply:
        try:
            read_until("HTTP 429")
            pubtx.stop()
            read_until("Waiting for pubtx")
            refuse(pubtx.news, None, None)
            pubtx.start()
            shown = "".join(said) + apply.stdout.read()
            assert (apply.wait(), pubtx.news.texts()) == (0, ["one"]), shown
        finally:
            apply.kill()
    assert not any(words in shown for words in ("rows.csv:", "Status {", "Error(", "tonic")), shown


def test_it_names_the_fields_that_nothing_compared(pubtx):
    shown = steps(pubtx.start(), THREAD.replace('at = "WHEN"', 'payload.mood = "glad"'))
    assert "Nothing compared these fields of post at news: mood." in shown


def test_the_schedule_shows_what_waits_for_a_step_or_an_approval(pubtx):
    text = THREAD.replace("WHEN", LATER).replace('url}"', f'url}}", at = "{MUCH_LATER}"')
    steps(pubtx.start(news="approval = true"), text, code=3)
    post, link = pubtx.cli("list", "--scheduled", "--timezone", "Asia/Tokyo").splitlines()[-2:]
    assert "launch/post" in post and "2098-01-01 18:00" in post
    assert "launch/link" in link and "2099-01-01 18:00" in link


def test_what_was_recorded_before_there_were_plans_is_recognised(pubtx):
    def forget_plans():
        pubtx.stop()
        with closing(sqlite3.connect(pubtx.folder / "pubtx.db")) as ledger, ledger:
            assert ledger.execute("DELETE FROM plan_steps").rowcount
        pubtx.start()

    text = THREAD.replace("WHEN", "")
    extra = 'steps.extra = { to = "news/bob", operation = "post", payload.text = "x", at = "in 200d" }'
    steps(pubtx.start(), text + extra, code=5)
    text, time = text.replace("TEXT", "mended"), pubtx.step("launch/extra")["sendAfterTime"]
    steps(pubtx, text + extra, "--amend", code=5)
    pubtx.cli("withdraw", "launch/link", caller="author")
    forget_plans()
    assert "launch/extra: it is gone" in steps(pubtx, text, code=1)
    steps(pubtx, text + extra, code=5)
    assert pubtx.step("launch/extra")["sendAfterTime"] == time
    forget_plans()
    steps(pubtx, text + extra, "--withdraw")
    assert (methods(pubtx.news), methods(pubtx.blog)) == (["POST", "PATCH", "DELETE"], ["POST", "DELETE"])
