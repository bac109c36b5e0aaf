"""A comparison as an SVG of bar charts. It has its own background, so it reads the same on any page."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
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
    Figure,
    Results,
    count,
    number,
)

MARGIN, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, HEADING = 24, 456, 184, 196, 22, 46
WIDTH = 2 * (MARGIN + PANEL_WIDTH)

STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 }
.note { font-size: 12px; fill: #59636e }
.label { text-anchor: end }
.card { fill: #fff; stroke: #d1d9e0 }
.ours { fill: #2f81f7 }
.theirs { fill: #afb8c1 }
line { stroke: #1f2328 }
"""


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    bars: dict[str, list[float]]  # each round's value, by label

    @property
    def height(self) -> int:
        return HEADING + ROW * len(self.bars) + 16


def panels(results: Results) -> Iterator[Panel]:
    def panel(figure: Figure, note: str, peers: list[str]) -> Panel:
        bars = {PEERS[peer]: list(results.series(figure, peer).values()) for peer in peers}
        return Panel(figure.title, note, {label: values for label, values in bars.items() if values})

    more, less, everyone = "More is better", "Less is better", list(PEERS)
    yield panel(RATE, more, everyone)
    yield panel(LATENCY, less, everyone)
    yield panel(CPU, f"{less}; with PostgreSQL's", everyone)
    yield panel(MEMORY, f"{less}; of the two that need no PostgreSQL", ["pubtx", "restate"])
    yield panel(PUBLICATIONS, f"{more}; two files of 256 KiB and a post", everyone)
    yield panel(PUBLICATION_CPU, f"{less}; with PostgreSQL's", everyone)
    for mode, what in [("safety", "jobs"), ("publication-safety", "publications")]:
        bars = {
            label: list(series.values())
            for label, peer, lookup in CONTENDERS
            if (series := results.series(count(mode, "duplicates"), peer, lookup))
        }
        yield Panel(f"Duplicates from 500 {what}", "With the answer to 20% of creates lost", bars)


def text(x: float, y: float, content: str, kind: str = "") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}"' + (f' class="{kind}"' if kind else "") + f">{escape(content)}</text>"
    )


def draw(panel: Panel, left: int, top: int) -> Iterator[str]:
    yield text(left, top + 14, panel.title, "title")
    yield text(left, top + 32, panel.note, "note")
    zero = left + LABEL_WIDTH
    scale = BAR_WIDTH / (max(map(max, panel.bars.values())) or 1)
    for row, (label, values) in enumerate(panel.bars.items()):
        y = top + HEADING + ROW * row
        least, middle, most = (scale * pick for pick in (min(values), median(values), max(values)))
        kind = "ours" if label.startswith("pubtx") else "theirs"
        yield text(zero - 8, y + 12, label, "label")
        yield f'<rect x="{zero}" y="{y}" width="{middle:.1f}" height="15" class="{kind}"/>'
        if most > least:
            yield f'<line x1="{zero + least:.1f}" x2="{zero + most:.1f}" y1="{y + 7.5}" y2="{y + 7.5}"/>'
        yield text(zero + most + 6, y + 12, number(median(values)))


def plot(results: Results) -> str:
    shown = [panel for panel in panels(results) if panel.bars]
    shapes: list[str] = []
    top = MARGIN
    for first in range(0, len(shown), 2):
        pair = shown[first : first + 2]
        for column, panel in enumerate(pair):
            shapes += draw(panel, MARGIN + column * PANEL_WIDTH, top)
        top += max(panel.height for panel in pair)
    for note in [results.conditions, "A bar is the median, and its line spans the rounds.", *results.caveats]:
        top += 17
        shapes.append(text(MARGIN, top, note, "note"))
    height = top + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" role="img">',
            "<title>pubtx against its peers</title>",
            f"<style>{STYLE}</style>",
            f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="6" class="card"/>',
            *shapes,
            "</svg>\n",
        ]
    )
