#!/usr/bin/env python3
"""Times each feature through each interface, at a usual size and at ten times it, and prints Markdown tables.

    tests/servers/with-postgres tests/bench/wide.py target/release/pubtx
    tests/bench/wide.py target/release/pubtx large-sheet thread/cli mcp --scale 10

A name is a target, a feature, an interface or FEATURE/INTERFACE; or `targets` or `wide` for all of that table.
Each case starts its own server and mock on loopback, under TMPDIR, and is judged by what the mock holds.
It exits 1 if one fails.

It needs Linux, git and the Python client. These are left out, and named, unless they have what they need:
  outbox      with-postgres
  rust        cargo build --release -p pubtx-client --example driver
  typescript  Node.js 22.6, and in services/client/typescript: npm ci && npm run prepack
"""

import argparse
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median

import grpc
import wide_agent
import wide_looking
import wide_operating
import wide_publishing
from pubtx import PubtxError
from wide_site import Site, Tools, Unavailable, Wrong
from wide_targets import TARGETS, Row
from wide_trial import Case, Trial


def all_cases() -> list[Case]:
    """Those of one feature stand together."""
    modules = [wide_publishing.cases(), wide_operating.cases(), wide_looking.cases(), wide_agent.cases()]
    cases = [case for each in modules for case in each]
    features = [case.feature.name for case in cases]
    return sorted(cases, key=lambda case: features.index(case.feature.name))


def names_of(case: Case) -> set[str]:
    return {"wide", case.name, case.feature.name, case.interface}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("binary", type=Path)
    add("names", nargs="*", default=["targets", "wide"], metavar="NAME", help="default: targets wide")
    add("--list", action="store_true", help="print the names, and run nothing")
    add("--scale", type=float, default=100, metavar="PERCENT", help="of the sizes; default: 100")
    add("--rounds", type=int, default=1, metavar="N", help="a wide case's time is the median; default: 1")
    add("--seed", type=int, default=1, metavar="N", help="of the inputs; default: 1")
    add("--rust-driver", type=Path, metavar="FILE", help="default: examples/driver beside the binary")
    package = Path(__file__).resolve().parents[2] / "services/client/typescript"
    add(
        "--typescript", type=Path, default=package, metavar="FOLDER", help="default: the repository's package"
    )
    arguments = parser.parse_intermixed_args()
    known = {"targets", *TARGETS}.union(*map(names_of, all_cases()))
    if unknown := set(arguments.names) - known:
        parser.error(f"nothing is named {', '.join(sorted(unknown))}; see --list")
    if not 0 < arguments.scale <= 10_000 or arguments.rounds < 1:
        parser.error("--scale must be above 0 and at most 10000, and --rounds at least 1")
    if not arguments.binary.is_file():
        parser.error(f"there is no {arguments.binary}")
    return arguments


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{number(value)} {unit}".replace(" /", "/")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


@dataclass(frozen=True)
class Timing:
    what: str
    unit: str
    interface: str
    size: int
    usual: float
    tenfold: float


def print_timings(timings: list[Timing]) -> None:
    """A row for each feature. An interface that takes a smaller size has that in brackets."""

    def millis(seconds: float) -> str:
        return f"{seconds * 1000:.{0 if seconds >= 0.00995 else 1}f}"

    interfaces = list(dict.fromkeys(timing.interface for timing in timings))
    print_header("ms at the usual size/at ten times it", "Usual size", *interfaces)
    for (what, unit), group in groupby(timings, lambda timing: (timing.what, timing.unit)):
        row, cells = list(group), dict.fromkeys(interfaces, "")
        for one in row:
            own_size = "" if one.size == row[0].size else f" ({one.size})"
            cells[one.interface] = f"{millis(one.usual)}/{millis(one.tenfold)}{own_size}"
        print_row(what, f"{row[0].size:,} {unit}", *cells.values())


class Run:
    def __init__(self, stack: ExitStack, arguments: argparse.Namespace) -> None:
        binary = arguments.binary.resolve()
        driver = arguments.rust_driver or binary.parent / "examples/driver"
        self.tools = Tools(binary, driver.resolve(), arguments.typescript.resolve())
        self.stack, self.arguments = stack, arguments
        self.filled: dict[int, Site] = {}
        self.timings: list[Timing] = []
        self.failures: list[str] = []
        self.left_out: set[str] = set()

    def scaled(self, size: int) -> int:
        return max(2, round(size * float(self.arguments.scale) / 100))

    @contextmanager
    def attempt(self, name: str) -> Iterator[ExitStack]:
        """One failure should not cost the other figures. A server that does not start raises SystemExit."""
        try:
            with ExitStack() as stack:
                yield stack
        except Unavailable as lack:
            self.left_out.add(f"`{name.rpartition('/')[2]}` {lack}")
        except (Wrong, OSError, SystemExit, subprocess.SubprocessError, grpc.RpcError, PubtxError) as error:
            self.failures.append(name)
            print(f"{name} failed: {str(error).strip() or repr(error)}", file=sys.stderr)

    def target(self, name: str) -> None:
        with self.attempt(name) as stack:
            rows: Iterator[Row] = TARGETS[name](
                lambda size: Trial(Site(stack, self.tools), self.scaled(size), self.arguments.seed)
            )
            for row in rows:
                ratio = number(row.figure / row.against) if row.against else ""
                print_row(
                    f"`{name}`", row.what, amount(row.figure, row.unit), amount(row.against, row.unit), ratio
                )

    def time(self, case: Case, site: Site, size: int, round_: int) -> float:
        trial = Trial(site, size, self.arguments.seed + round_)
        case.run(trial)
        return trial.seconds

    def filled_site(self, size: int) -> Site:
        if size not in self.filled:
            self.filled[size] = Site(self.stack, self.tools)
        return self.filled[size]

    def wide(self, case: Case) -> None:
        feature = case.feature
        usual = min(self.scaled(feature.size), (feature.most or sys.maxsize) // 10)
        times: dict[int, list[float]] = {usual: [], 10 * usual: []}
        with self.attempt(case.name) as stack:
            own = None if feature.looks else Site(stack, self.tools)
            if own:
                # A new server's first connections and statements would flatter the ratio.
                self.time(case, own, 2, 0)
            for round_ in range(self.arguments.rounds):
                for size in sorted(times, reverse=bool(round_ % 2)):
                    times[size].append(self.time(case, own or self.filled_site(size), size, round_))
            small, large = map(median, times.values())
            self.timings.append(Timing(feature.what, feature.unit, case.interface, usual, small, large))


def main() -> int:
    arguments = options()
    names = set(arguments.names)
    targets = [name for name in TARGETS if names & {name, "targets"}]
    cases = [case for case in all_cases() if names & names_of(case)]
    if arguments.list:
        print(*targets, *(case.name for case in cases), sep="\n")
        return 0
    with ExitStack() as stack:
        run = Run(stack, arguments)
        if targets:
            print_header("Name", "What", "Figure", "Against", "Ratio")
            for name in targets:
                run.target(name)
            print()
        if cases:
            for case in cases:
                run.wide(case)
            print_timings(run.timings)
            print()
    if run.left_out:
        print(f"Left out: {'; '.join(sorted(run.left_out))}.")
    if run.failures:
        print(f"Failed: {', '.join(run.failures)}.")
    return 1 if run.failures else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
