"""Each set's p-value before and after re-scoring."""

import numpy as np
import pandas as pd

from rarescan.reports.figures.scales import P_LABEL, scale_neg_log10_p, scatter
from rarescan.reports.figures.style import COLOURS, GREYS, INK, Figure, dots, styled


@styled()
def draw_moved(sets: pd.DataFrame, level: float) -> Figure:
    """`sets` has `neg_log10_p` and `q`, and the same `_before`. An untested set stands at 0."""
    figure = Figure(4.2, 4.15)
    labels = {"xlabel": f"{P_LABEL} before", "ylabel": f"{P_LABEL} after"}
    axes = figure.panel(0.62, 0.12, 3.4, 3.15, **labels)
    x, y = (sets[name].fillna(0).to_numpy() for name in ("neg_log10_p_before", "neg_log10_p"))
    for which in "xy":
        scale_neg_log10_p(axes, np.maximum(x, y), which)
    axes.plot(axes.get_xlim(), axes.get_ylim(), color=GREYS[1], lw=0.8)
    was, now = ((sets[name] <= level).to_numpy() for name in ("q_before", "q"))
    groups = [
        (f"q > {level:g} in both", ~was & ~now, dots(GREYS[0], 3.2)),
        (f"q ≤ {level:g} in both", was & now, dots(INK, 4)),
        ("gained", now & ~was, dots(COLOURS[0], 6, marker="^")),
        ("lost", was & ~now, dots(COLOURS[1], 6, marker="v")),
    ]
    for _, rows, style in groups:
        scatter(axes, x[rows], y[rows], clip_on=False, **style)
    figure.key([(label, style) for label, _, style in groups], columns=2)
    return figure
