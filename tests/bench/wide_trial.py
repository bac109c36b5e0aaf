"""One run of a case at one size: its seeded inputs, its stopwatch and its verdict."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, pairwise
from pathlib import Path
from random import Random
from statistics import median
from typing import TypeVar

from wide_site import Json, Site, require_same

T = TypeVar("T")

BOARDS = count()
# Some have to be escaped in JSON, TOML, CSV or HTML, and some take several bytes.
WORDS = [
    *["release", "notes", "the", "of", "a", "fixed", "faster", "today", "thanks,", "v2.10.3", "42", "#news"],
    *["https://example.org/a?b=1&c=2", '"quoted"', "it's", "<b>", "C:\\tmp", "50%;", "one\ntwo"],
    *["größer", "déjà", "привет", "新しい", "مرحبا", "🎉"],
]
LATER = "2100-01-01T00:00:00Z"


class Trial:
    def __init__(self, site: Site, size: int, seed: int) -> None:
        self.site, self.size, self.random = site, size, Random(f"{seed}/{size}")
        self.board = f"board{next(BOARDS)}"
        self.folder = site.folder / self.board
        self.folder.mkdir()
        self.seconds = 0.0
        self.serial = count()

    @contextmanager
    def timed(self) -> Iterator[None]:
        """The interfaces put this around their exchanges alone, to leave out the making of inputs."""
        began = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - began

    def restart(self) -> None:
        """What came before was preparation."""
        self.seconds = 0

    def typical(self, look: Callable[[], T]) -> T:
        """For what is too quick to time once."""
        times = []
        for _ in range(9):
            self.restart()
            seen = look()
            times.append(self.seconds)
        self.seconds = median(times)
        return seen

    def text(self, characters: int = 0) -> str:
        """No two are the same. By default most are short, and a few have thousands of characters."""
        characters = characters or min(int(self.random.lognormvariate(5, 1)) + 10, 8000)
        words = " ".join(self.random.choices(WORDS, k=characters // 4 + 1))
        return f"{next(self.serial)} {words[:characters]}."

    def intent(self) -> str:
        return f"{self.board}-{self.random.getrandbits(64):x}"

    def post(self, characters: int = 0, **more: object) -> Json:
        """As the HTTP API has it."""
        target = {"provider": "media", "targetAccount": "alice", "operation": "post"}
        content = {"params": {"board": self.board}, "payload": {"text": self.text(characters)}}
        return {"publishIntentId": self.intent(), **target, **content, **more}

    def posts(self, number: int = 0, **more: object) -> list[Json]:
        return [self.post(0, **more) for _ in range(number or self.size)]

    def thread(self, number: int = 0, **more: object) -> list[Json]:
        posts = self.posts(number, **more)
        for earlier, later in pairwise(posts):
            later["after"] = [earlier["publishIntentId"]]
        return posts

    def amendment(self, post: Json) -> Json:
        return self.change("amends", post) | {"payload": {"text": self.text()}}

    def change(self, kind: str, post: Json) -> Json:
        return {"publishIntentId": self.intent(), kind: post["publishIntentId"]}

    def image(self) -> Json:
        """It lacks its file."""
        return self.post(operation="image", payload={})

    def file(self, size: int) -> Path:
        path = self.folder / f"image-{next(self.serial)}.png"
        path.write_bytes(self.random.randbytes(size))
        return path

    def held_texts(self) -> list[str]:
        return [post["text"] for post in self.site.mock.holdings(self.board)]

    def expect(self, posts: Iterable[Json]) -> None:
        require_same(self.held_texts(), (post["payload"]["text"] for post in posts), "the provider's posts")

    def expect_files(self, paths: Iterable[Path]) -> None:
        held = (image["sha256"] for image in self.site.mock.holdings(f"{self.board}/images"))
        sent = (f"sha256:{sha256(path.read_bytes()).hexdigest()}" for path in paths)
        require_same(held, sent, "the provider's files")


@dataclass(frozen=True)
class Feature:
    name: str
    what: str
    size: int
    unit: str
    # It only looks, at a ledger that has been filled to its size.
    looks: bool = False
    most: int | None = None


@dataclass(frozen=True)
class Case:
    feature: Feature
    interface: str
    run: Callable[[Trial], None]

    @property
    def name(self) -> str:
        return f"{self.feature.name}/{self.interface}"
