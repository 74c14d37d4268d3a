"""False discovery and ROC curves."""

from pathlib import Path

import pandas as pd

from rarescan.reports.figures.style import COLOURS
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
