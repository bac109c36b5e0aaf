"""Publishing and correcting, through every interface that can."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from wide_doors import Asyncio, CommandLine, Door, Git, Grpc, Http, Outbox, Python, Rust, TypeScript
from wide_site import Json, require
from wide_trial import Case, Feature, Trial

WIRES: list[type[Door]] = [Grpc, Http]
CLIENTS: list[type[Door]] = [Rust, Python, Asyncio, TypeScript]
COMMANDS: list[type[Door]] = [CommandLine, Git]

POST = Feature("post", "One post", 10_000, "characters", most=500_000)
SINGLES = Feature("singles", "Posts, one call after another", 10, "calls")
BATCH = Feature("batch", "A batch", 100, "posts", most=1000)
THREAD = Feature("thread", "Each post after the last", 10, "posts", most=1000)
FILE = Feature("file", "One file", 2000, "kB")
AMEND = Feature("amend", "Amending each post", 30, "posts", most=1000)
WITHDRAW = Feature("withdraw", "Withdrawing each post", 30, "posts", most=1000)


def post(trial: Trial, door: Door) -> None:
    request = trial.post(trial.size)
    door.publish(request)
    trial.expect([request])


def singles(trial: Trial, door: Door) -> None:
    posts = trial.posts()
    for each in posts:
        door.publish(each)
    trial.expect(posts)


def batch(trial: Trial, door: Door) -> None:
    posts = trial.posts()
    door.batch(posts)
    trial.expect(posts)


def lost_answers(trial: Trial, door: Door) -> None:
    trial.site.mock.script(trial.board, first_tries=["lose_response", *["none"] * 19])
    batch(trial, door)


def thread(trial: Trial, door: Door) -> None:
    posts = trial.thread()
    door.batch(posts)
    require(trial.held_texts() == [each["payload"]["text"] for each in posts], "the thread is not as sent")


def file(trial: Trial, door: Door) -> None:
    paths = [trial.file(trial.size * 1000)]
    door.images(paths)
    trial.expect_files(paths)


def files(trial: Trial, door: Door) -> None:
    paths = [trial.file(trial.random.randrange(1000, 400_000)) for _ in range(trial.size)]
    door.images(paths)
    trial.expect_files(paths)


def plan(trial: Trial, door: Door) -> None:
    posts = trial.posts()
    door.plan(posts)
    trial.expect(posts)


def published(trial: Trial, publish: Callable[[list[Json]], None]) -> list[Json]:
    posts = trial.posts()
    publish(posts)
    trial.restart()
    return posts


def plan_again(trial: Trial, door: Door) -> None:
    posts = published(trial, door.plan)
    door.plan(posts)
    trial.expect(posts)


def plan_edited(trial: Trial, door: Door) -> None:
    posts = published(trial, door.plan)
    for each in trial.random.sample(posts, len(posts) // 10 or 1):
        each["payload"] = {"text": trial.text()}
    door.plan(posts, amend=True)
    trial.expect(posts)


def amend(trial: Trial, door: Door) -> None:
    amendments = [trial.amendment(each) for each in published(trial, door.batch)]
    door.batch(amendments)
    trial.expect(amendments)


def withdraw(trial: Trial, door: Door) -> None:
    door.batch([trial.change("withdraws", each) for each in published(trial, door.batch)])
    trial.expect([])


STEPS = """
name = "${vars.board}-${vars.id}"
vars = { board = "BOARD", id.column = "No.", text.column = "Text", image.column = "Image", reply.column = "Reply" }

[steps.picture]
if = "${vars.image}"
to = "media/alice"
operation = "image"
params.board = "${vars.board}"
files.file = "${vars.image}"

[steps.post]
to = "media/alice"
operation = "post"
params.board = "${vars.board}"
payload = { text = "${vars.text}", images = ["${picture.number}"] }

[steps.reply]
if = "${vars.reply}"
to = "media/alice"
operation = "post"
params.board = "${vars.board}"
payload = { text = "${vars.reply}", reply_to = "${post.number}" }
"""


def sheet(trial: Trial, door: Door) -> None:
    assert isinstance(door, CommandLine)
    posts, replies = trial.posts(), {row: trial.post() for row in range(0, trial.size, 3)}
    images = {row: trial.file(trial.random.randrange(1000, 100_000)) for row in range(0, trial.size, 4)}
    (trial.folder / "steps.toml").write_text(STEPS.replace("BOARD", trial.board))
    with (trial.folder / "posts.csv").open("w", newline="") as rows:
        write = csv.writer(rows).writerow
        write(["No.", "Text", "Image", "Reply"])
        for row, each in enumerate(posts):
            image = images[row].name if row in images else ""
            write(
                [
                    row,
                    each["payload"]["text"],
                    image,
                    replies[row]["payload"]["text"] if row in replies else "",
                ]
            )
    door.run("apply", "steps.toml", "--rows", "posts.csv")
    trial.expect([*posts, *replies.values()])
    trial.expect_files(images.values())


def dry_run(trial: Trial, door: Door) -> None:
    assert isinstance(door, CommandLine)
    door.apply(trial.board, trial.posts(), "--dry-run")
    trial.expect([])


def through(door: type[Door], work: Callable[[Trial, Door], None], trial: Trial) -> None:
    work(trial, door(trial))


def cases() -> Iterator[Case]:
    planners = [*WIRES, *CLIENTS, *COMMANDS]
    everyone = [*planners, Outbox]
    # A driver makes one call, and passes on no change. A command's batch is a plan.
    table: list[tuple[Feature, Callable[[Trial, Door], None], list[type[Door]]]] = [
        (POST, post, everyone),
        (SINGLES, singles, [*WIRES, CommandLine, Outbox]),
        (BATCH, batch, [*WIRES, *CLIENTS, Outbox]),
        (
            Feature("lost", "A batch that loses 5% of its answers", 50, "posts", most=1000),
            lost_answers,
            everyone,
        ),
        (THREAD, thread, [door for door in everyone if door is not Git]),
        # Each step waits for a push of its own.
        (replace(THREAD, size=2), thread, [Git]),
        (FILE, file, planners),
        (Feature("files", "Files of up to 400 kB", 10, "files", most=1000), files, [*WIRES, *COMMANDS]),
        (Feature("plan", "A plan", 100, "steps", most=1000), plan, planners),
        (Feature("rerun", "A plan again, unchanged", 50, "steps", most=1000), plan_again, planners),
        (Feature("edit", "A plan with a tenth edited", 50, "steps", most=1000), plan_edited, planners),
        (Feature("dry-run", "A plan's dry run", 100, "steps"), dry_run, COMMANDS),
        (Feature("sheet", "A sheet with images and replies", 30, "rows"), sheet, COMMANDS),
        (AMEND, amend, [*WIRES, *COMMANDS, Outbox]),
        (WITHDRAW, withdraw, [*WIRES, *COMMANDS, Outbox]),
    ]
    for feature, work, doors in table:
        for door in doors:
            yield Case(feature, door.name, partial(through, door, work))
