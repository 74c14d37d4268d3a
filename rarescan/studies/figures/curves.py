"""Curves of accuracy against a known truth: false discovery, ROC and calibration."""

from pathlib import Path

import numpy as np
import pandas as pd

from rarescan.reports.figures.style import COLOURS, GREYS, Figure, dots, styled
from rarescan.studies.figures.panels import panels


def draw_curves(path: Path, curves: pd.DataFrame) -> None:
    truths = list(curves["truth"].unique())
    title = "False discovery curves (above) and ROC curves (below), averaged over the traits"
    with panels(path, title, ["true FDR", "sensitivity"], truths, "", "", sharey=True) as axes:
        for (above, below), truth in zip(axes.T, truths, strict=False):
            families = curves[curves["truth"] == truth].groupby(["test", "weights"], sort=False)
            for family, line in list(families)[: len(COLOURS)]:
                line = line.sort_values("rank")
                above.plot(line["discoveries"], line["true_fdr"], label=", ".join(family))
                below.plot(line["false_positive_rate"], line["sensitivity"])
            above.set(xscale="log", xlabel="sets reported", ylim=(-0.02, 1.02))
            below.set_xscale("symlog", linthresh=1e-4)
            below.set(xlim=(0, 1), xlabel="false positive rate")


@styled()
def draw_calibration(bins: pd.DataFrame) -> Figure:
    """`bins` are the rows of a study's calibration.tsv, which are pooled over its sigmas."""
    sums = bins.assign(stated=bins["stated"] * bins["count"], true=bins["true"] * bins["count"])
    sums = sums.groupby(["of", "method", "low"])[["count", "stated", "true"]].sum().reset_index()
    figure, colours = Figure(7.2, 3.7), dict(zip(bins["method"].unique(), COLOURS, strict=False))
    for number, of in enumerate(("signals", "variants")):
        limits = {"xlim": (0, 1.03), "ylim": (0, 1.03)}
        labels = {"title": of, "xlabel": "stated probability", "ylabel": "share that are true"}
        axes = figure.panel(0.62 + 3.6 * number, 0.28, 2.8, 2.7, **limits, **labels)
        axes.plot([0, 1], [0, 1], color=GREYS[1], lw=0.8)
        for method, rows in sums[sums["of"] == of].groupby("method"):
            x, y = rows["stated"] / rows["count"], rows["true"] / rows["count"]
            axes.plot(x, y, color=colours[method], lw=1)
            axes.scatter(x, y, 10 + 8 * np.log2(rows["count"]), colours[method], clip_on=False)
    figure.key([(method, dots(colour, 6)) for method, colour in colours.items()])
    return figure
