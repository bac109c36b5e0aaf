"""A saved comparison, and the figures that can be taken from it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Run = dict[str, Any]
Series = dict[int, float]  # by round

PEERS = {
    "pubtx": "pubtx, SQLite",
    "restate": "Restate",
    "pubtx-postgres": "pubtx, PostgreSQL",
    "dbos": "DBOS",
    "graphile": "Graphile Worker",
}

# The label, peer and LOOKUP of each way to run a safety mode.
CONTENDERS = [(label, peer, "off") for peer, label in PEERS.items()]
CONTENDERS += [(f"{PEERS[peer]}, with lookup", peer, "on") for peer in ("restate", "dbos", "graphile")]

CAVEAT = (
    "The peers can avoid duplicates too, with a lookup and a wait written by hand. "
    "In pubtx those are built in, bounded and tested."
)
NO_OUTCOME = (
    "Graphile Worker stores no outcome: its caller hears from memory, and a crash after a create repeats it."
)


@dataclass(frozen=True)
class Figure:
    title: str
    mode: str
    of: Callable[[Run], float]


def field(title: str, mode: str, phase: str, name: str) -> Figure:
    return Figure(title, mode, lambda run: run[phase][name])


def cpu(title: str, mode: str, phase: str) -> Figure:
    """The peer's own processes and its PostgreSQL."""
    return Figure(
        title, mode, lambda run: sum(run[phase]["cpu_ms_per_job"][side] for side in ("peer", "postgres"))
    )


RATE = field("Jobs/s at 64 in flight", "speed", "in_flight_64", "jobs_per_s")
RATE_256 = field("Jobs/s at 256 in flight", "speed", "in_flight_256", "jobs_per_s")
LATENCY = field("p50 of a lone job, ms", "speed", "in_flight_1", "p50_ms")
MEMORY = field("Memory at 64 in flight, MiB", "speed", "in_flight_64", "rss_mib")
CPU = cpu("CPU per job, ms", "speed", "in_flight_64")
PUBLICATIONS = field("Publications/s at 16 in flight", "publication", "in_flight_16", "jobs_per_s")
PUBLICATION_CPU = cpu("CPU per publication, ms", "publication", "in_flight_16")


def count(mode: str, name: str) -> Figure:
    return Figure(name, mode, lambda run: run[name])


def number(value: float) -> str:
    """Three significant digits, or all of a whole part that has more."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Results:
    runs: list[Run]

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            runs = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
            keys = {(run["round"], run["peer"], run["mode"], run.get("lookup")) for run in runs}
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{path} is not a file of compare's results") from None
        if not runs:
            raise ValueError(f"{path} has no runs")
        if len(keys) < len(runs):
            raise ValueError(f"{path} has a run twice")
        return cls(runs)

    @property
    def rounds(self) -> list[int]:
        return sorted({run["round"] for run in self.runs})

    @property
    def conditions(self) -> str:
        first, rounds = self.runs[0], len(self.rounds)
        peers = "tuned" if first["tuned"] == "on" else "untuned"
        text = f"{rounds} round{'s' * (rounds > 1)} of {first['duration']} s on {first['machine']}, peers {peers}"
        if late := max(run.get("late_ms", 0) for run in self.runs):
            text += f", lost creates stored {late} ms late"
        if not all(run.get("post_retries", True) for run in self.runs):
            text += ", the peers' creates not retried"
        return text + "."

    @property
    def caveats(self) -> list[str]:
        return [CAVEAT, NO_OUTCOME] if any(run["peer"] == "graphile" for run in self.runs) else [CAVEAT]

    def series(self, figure: Figure, peer: str, lookup: str = "off") -> Series:
        return {
            run["round"]: figure.of(run)
            for run in self.runs
            if (run["mode"], run["peer"], run.get("lookup", "off")) == (figure.mode, peer, lookup)
        }
