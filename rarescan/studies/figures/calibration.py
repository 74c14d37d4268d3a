"""How often signals and their variants are true, against their stated probability."""

import numpy as np
import pandas as pd

from rarescan.reports.figures.style import COLOURS, GREYS, Figure, dots, styled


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
