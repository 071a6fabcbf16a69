"""The papers' figures, a panel a data set."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from protoadapt.benchmark import Result
from protoadapt.benchmark.rows import display_name, title_of, with_changes

PANELS_A_ROW = 3


class Plan(NamedTuple):
    name: str
    title: str
    study: str  # empty for figures that the main results give
    note: str
    draw: Callable[[Axes, list[Result]], None]
    wants: Callable[[Result], bool] = lambda result: True


def draw_figures(folder: Path, results: list[Result]) -> Iterator[tuple[Plan, bytes]]:
    """Each with its picture, which is empty if it was not run, and is also saved in `folder`."""
    for plan in PLANS:
        panels: dict[str, list[Result]] = {}
        for result in results:
            if result.study == plan.study and "score" in result.measures() and plan.wants(result):
                panels.setdefault(_panel_title(result), []).append(result)
        if not panels:
            advice = f" Add {plan.study} to `studies` in params.yaml." if plan.study else ""
            yield plan._replace(note=f"Not run.{advice}"), b""
            continue
        columns = len({each.variant for (each,) in panels.values()}) if plan.draw is _map else PANELS_A_ROW
        columns = min(columns, len(panels))
        rows = -(-len(panels) // columns)
        width, height = (2.6, 2.8) if plan.draw is _map else (4.2, 3.2)
        figure = Figure((width * columns, height * rows), layout="constrained")
        for place, (title, group) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            axes.set_title(with_changes(title, group), fontsize=10, wrap=True)
            axes.spines[["top", "right"]].set_visible(False)
            plan.draw(axes, group)
        figure.savefig(file := folder / f"{plan.name}.png", dpi=100, metadata={"Software": None})
        yield plan, file.read_bytes()


def _panel_title(result: Result) -> str:
    if result.study == "ablations":
        return f"{title_of(result.dataset)} {result.pictures['map']['task']}\n{result.variant}"
    features = f"{result.origin.get('backbone', '')}, {result.training}"
    return f"{title_of(result.dataset)}, {result.setting}\n{features}"


def _sweep(label: str, axes: Axes, results: list[Result], log: bool = True) -> None:
    methods = dict.fromkeys(result.method for result in results)
    for method in methods:
        points = [(each.variant, each.mean(), each.deviation()) for each in results if each.method == method]
        values, means, deviations = np.array(points).T
        style: dict = {"marker": "o", "markersize": 4, "capsize": 2}
        axes.errorbar(values, means, deviations, label=display_name(method), **style)
    if log and values.min() > 0:
        axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set(xlabel=label, ylabel=f"{results[0].score_name}, %")
    if len(methods) > 1:
        axes.legend(fontsize=8, frameon=False)


def _rounds(axes: Axes, results: list[Result]) -> None:
    for number, (task, curve) in enumerate(results[0].curves.items()):
        line = "o-" if number < 10 else "s--"
        axes.plot(curve["step"], curve["round_accuracy"], line, markersize=3, label=task)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="round", ylabel="accuracy, %")
    axes.legend(fontsize=7, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))


def _anomaly(axes: Axes, results: list[Result]) -> None:
    histogram = results[0].pictures["anomaly"]
    for kind in ("known", "unknown"):
        shares = 100 * np.array(histogram[kind]) / max(sum(histogram[kind]), 1)
        axes.stairs(shares, histogram["edges"], fill=True, alpha=0.6, label=kind)
    axes.set(xlabel="-log of the likeliest reciprocal point", ylabel="samples, %")
    axes.legend(frameon=False)


def _map(axes: Axes, results: list[Result]) -> None:
    picture = results[0].pictures["map"]
    names, codes = np.unique(picture["classes"], return_inverse=True)
    colours = colormaps["tab10" if len(names) <= 11 else "tab20"]
    shades = [colours(code % colours.N) if names[code] else "black" for code in codes]
    x, y = np.array(picture["points"]).T
    axes.scatter(x, y, c=shades, s=5, linewidths=0)
    axes.set_axis_off()


BARS = "The mean over tasks; bars are the deviation over seeds."
PLANS = [
    Plan("mncp_figure5a", "mNCP paper, Figure 5a: prototypes a class", "k", BARS, partial(_sweep, "k")),
    Plan("mncp_figure5b", "mNCP paper, Figure 5b: rounds", "iterations", BARS, partial(_sweep, "iterations")),
    Plan(
        "mncp_figure6",
        "mNCP paper, Figure 6: accuracy by round",
        "",
        "Of the whole target: the labels already settled, and that round's guesses for the rest.",
        _rounds,
        lambda result: (result.method, result.setting) == ("mncp", "closed"),
    ),
    Plan(
        "cpr_figure3",
        "CPR paper, Figure 3a-c: the number of unknown classes",
        "unknown_classes",
        BARS,
        partial(_sweep, "unknown classes", log=False),
    ),
    Plan(
        "cpr_figure3d",
        "CPR paper, Figure 3d: anomaly scores",
        "",
        "All tasks and seeds together.",
        _anomaly,
        lambda result: "anomaly" in result.pictures and result.setting == "open",
    ),
    Plan(
        "cpr_figure4",
        "CPR paper, Figure 4: t-SNE of the target",
        "ablations",
        "Black is unknown. It maps log p_c, as frozen features would look the same under every ablation.",
        _map,
        lambda result: "map" in result.pictures,
    ),
    Plan("cpr_figure5a", "CPR paper, Figure 5a: lambda", "lam", BARS, partial(_sweep, "lambda")),
    Plan("cpr_figure5b", "CPR paper, Figure 5b: warm-up", "warmup", BARS, partial(_sweep, "warm-up steps")),
]
