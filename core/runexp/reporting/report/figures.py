"""The report's figures: the graph of steps, and learning curves."""

import base64
import io
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len

from runexp.evaluation.results import Run
from runexp.reporting.layout import printable

# In pixels.
LETTER_WIDTH, ROW_HEIGHT, GAP = 8, 38, 48
# How many letters fit across a plot's legend.
LEGEND_LETTERS = 42
F1 = "dev F1"


class Curve(NamedTuple):
    """One run's values, by epoch."""

    step: str
    colour: str
    points: dict[int, float]


class Node(NamedTuple):
    """A step's box in the graph."""

    name: str
    kind: str
    x: int
    y: int
    width: int


class Graph(NamedTuple):
    """A manifest's steps and their references, laid out for drawing."""

    nodes: list[Node]
    edges: list[tuple[Node, Node]]
    width: int
    height: int


def step_graph(runs: Sequence[Run]) -> Graph:
    """Put each step one column right of its dependencies. `runs` is in topological order."""
    depths: dict[str, int] = {}
    for run in runs:
        depths[run.step] = 1 + max((depths.get(need, -1) for need in run.needs), default=-1)
    widths = [
        LETTER_WIDTH * (3 + max(cell_len(name) for name in depths if depths[name] == depth))
        for depth in range(max(depths.values()) + 1)
    ]
    nodes, rows = {}, Counter[int]()
    for run in runs:
        depth = depths[run.step]
        x = sum(widths[:depth]) + GAP * depth
        nodes[run.step] = Node(
            run.step, run.kind, x, ROW_HEIGHT * rows[depth] + ROW_HEIGHT // 2, widths[depth]
        )
        rows[depth] += 1
    edges = [(nodes[need], nodes[r.step]) for r in runs for need in r.needs if need in nodes]
    width = sum(widths) + GAP * (len(widths) - 1)
    return Graph(list(nodes.values()), edges, width, ROW_HEIGHT * max(rows.values()))


def learning_curves(runs: Sequence[Run]) -> dict[str, str]:
    """Plots of training loss and dev F1, by name. A run needs two points to be drawn.

    Pretraining is left out, since its loss is not comparable.
    """
    curves: dict[str, list[Curve]] = defaultdict(list)
    for number, run in enumerate(run for run in runs if run.learnt_labels):
        history = run.history or ()
        losses = {epoch.epoch: epoch.loss for epoch in history}
        scores = {epoch.epoch: 100 * epoch.dev_f1 for epoch in history if epoch.dev_f1 is not None}
        for name, points in {"training loss": losses, F1: scores}.items():
            if len(points) > 1:
                curves[name].append(Curve(printable(run.step), f"C{number}", points))
    return {name: _plot(name, drawn) for name, drawn in curves.items()}


def _plot(name: str, curves: Sequence[Curve]) -> str:
    """An SVG as a data URL, as wide as a phone."""
    # Write SVG text and not paths, since matplotlib's fonts lack scripts such as Chinese.
    style = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "runexp"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        steps = [curve.step for curve in curves]
        columns = max(1, LEGEND_LETTERS // (6 + max(map(cell_len, steps))))
        figure = Figure((4, 2.6 + 0.22 * math.ceil(len(steps) / columns)), layout="constrained")
        axes = figure.subplots()
        for _, colour, points in curves:
            axes.plot(list(points), list(points.values()), marker=".", color=colour, clip_on=False)
        low, high = axes.get_ylim()
        axes.set(xlabel="epoch", ylabel=name)
        if name == F1:
            axes.set_ylim(max(low, 0), min(high, 100))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(axes.lines, steps, loc="outside lower left", ncols=columns, frameon=False)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
