"""A comparison as Markdown tables."""

from collections.abc import Iterable, Iterator
from statistics import median

from results import (
    CONTENDERS,
    CPU,
    LATENCY,
    MEMORY,
    PEERS,
    PUBLICATION_CPU,
    PUBLICATIONS,
    RATE,
    RATE_256,
    Results,
    Series,
    count,
    number,
)

LEDGERS = {"pubtx": "SQLite", "pubtx-postgres": "PostgreSQL"}
RIVALS = [("pubtx", "restate"), ("pubtx-postgres", "dbos"), ("pubtx-postgres", "graphile")]
LOADED_PHASES = [("Job", "speed", "in_flight_64"), ("Publication", "publication", "in_flight_16")]
SIDES = ["peer", "postgres", "generator", "provider"]

Rows = Iterator[list[str]]


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


def ratio(value: float) -> str:
    return f"1/{1 / value:.1f}" if 0 < value < 0.5 else f"{value:.{1 if value >= 2 else 2}f}×"


def pairs(results: Results) -> Iterator[tuple[str, Series, Series]]:
    for figure in [RATE, RATE_256, LATENCY, MEMORY, CPU, PUBLICATIONS, PUBLICATION_CPU]:
        # Memory leaves PostgreSQL out, so it compares only those that have none.
        for ours, theirs in RIVALS[:1] if figure is MEMORY else RIVALS:
            title = f"{figure.title}: {LEDGERS[ours]} against {PEERS[theirs]}"
            title += ", which stores no outcome" if theirs == "graphile" else ""
            yield title, results.series(figure, ours), results.series(figure, theirs)
    for ours, ledger in LEDGERS.items():
        title = f"Jobs/s at 256 in flight against 64: {ledger}"
        yield title, results.series(RATE_256, ours), results.series(RATE, ours)


def ratio_rows(results: Results) -> Rows:
    for title, ours, theirs in pairs(results):
        ratios = {round_: value / theirs[round_] for round_, value in ours.items() if theirs.get(round_)}
        if ratios:
            medians = [number(median(side[round_] for round_ in ratios)) for side in (ours, theirs)]
            each = [ratio(ratios[round_]) if round_ in ratios else "–" for round_ in results.rounds]
            yield [title, *medians, ratio(median(ratios.values())), ", ".join(each)]


def cpu_rows(results: Results) -> Rows:
    for title, mode, name in LOADED_PHASES:
        for peer, label in PEERS.items():
            phases = [run[name] for run in results.runs if (run["mode"], run["peer"]) == (mode, peer)]
            if phases:
                spent = [median(phase["cpu_ms_per_job"][side] for phase in phases) for side in SIDES]
                shares = [median(phase[share] for phase in phases) for share in ("idle_share", "other_share")]
                cells = [f"{ms:.2f}" if ms else "" for ms in spent] + [f"{share:.0%}" for share in shares]
                yield [f"{title}: {label}", *cells]


def span(series: Series) -> str:
    if not series:
        return "–"
    least, most = number(min(series.values())), number(max(series.values()))
    return least if least == most else f"{least} to {most}"


def safety_rows(results: Results, mode: str, names: list[str]) -> Rows:
    for label, peer, lookup in CONTENDERS:
        counts = [results.series(count(mode, name), peer, lookup) for name in names]
        if any(counts):
            yield [label, *map(span, counts)]


def table(results: Results) -> str:
    publication_counts = ["verified", "duplicate_uploads", "duplicate_posts"]
    parts = [
        markdown(["Median", "pubtx", "Against", "Ratio", "In each round"], ratio_rows(results)),
        markdown(
            [
                "CPU for each, ms",
                "Its processes",
                "PostgreSQL",
                "Load",
                "Provider",
                "Cores idle",
                "Other work",
            ],
            cpu_rows(results),
        ),
        markdown(
            ["500 jobs, 20% of answers lost", "Verified", "Duplicates"],
            safety_rows(results, "safety", ["verified", "duplicates"]),
        ),
        markdown(
            ["500 publications, 20% of answers lost", "Verified", "Duplicate uploads", "Duplicate posts"],
            safety_rows(results, "publication-safety", publication_counts),
        ),
        "\n".join([results.conditions, *results.caveats]),
    ]
    return "\n\n".join(filter(None, parts))
