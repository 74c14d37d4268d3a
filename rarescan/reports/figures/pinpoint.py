"""The variants of a pinpointed locus: their evidence along the genes, and their effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from rarescan.reports.figures.consequences import shape_key, shapes_of
from rarescan.reports.figures.scales import P_LABEL, GenomeAxis, scale_neg_log10_p, scatter
from rarescan.reports.figures.style import (
    COLOURS,
    GREYS,
    LEFT,
    MARGINS,
    MUTED,
    WIDTH,
    Figure,
    dots,
    plain,
    styled,
)

_EFFECTS_SHOWN = 15


@styled()
def draw_pinpointed(variants: pd.DataFrame, level: float) -> Figure:
    """`variants` are a trait's rows of variants.tsv."""
    variants = variants[variants["carriers"] > 0]
    by_gene = not variants["set"].eq("all").all()
    codes, pairs = pd.MultiIndex.from_frame(variants[["set", "chrom"]]).factorize()
    names = [gene if by_gene else chrom for gene, chrom in pairs]
    genes = GenomeAxis.of(names, codes, variants["pos"], variants["pos"])
    x, found = variants["pos"].to_numpy() + genes.shift[codes], (variants["q"] <= level).to_numpy()

    measures = [name for name in ("pip", "bayes_factor", "neg_log10_p") if name in variants]
    height = 2.3 if len(measures) == 1 else 1.6
    figure, shapes = Figure(WIDTH, len(measures) * (height + 0.2) + 0.7), shapes_of(variants)
    for number, measure in enumerate(measures):
        axes = figure.panel(LEFT, 0.15 + number * (height + 0.2), WIDTH - MARGINS, height)
        genes.label(axes, "position in each gene" if by_gene else "chromosome", pairs[0][1])
        if measure != measures[-1]:
            axes.set(xticks=[], xlabel="")
        y = _scaled(axes, measure, variants[measure].to_numpy())
        axes.grid(axis="y")
        starts, ends = genes.first + genes.shift, genes.last + genes.shift
        borders = (ends[:-1] + starts[1:]) / 2
        axes.vlines(borders, *axes.get_ylim(), color=GREYS[1], lw=0.8, ls=(0, (3, 3)))
        axes.vlines(x[found], 0, y[found], color=COLOURS[0], lw=0.6, alpha=0.5)
        for rows, colour, size in (~found, GREYS[0], 4.5), (found, COLOURS[0], 6.5):
            for shape in np.unique(shapes[rows]):
                its = rows & (shapes == shape)
                style = dots(colour, size, marker=shape, mew=0.3, mec="white", clip_on=False)
                scatter(axes, x[its], y[its], **style)
    key = [(f"q ≤ {level:g}", dots(COLOURS[0], 6)), (f"q > {level:g}", dots(GREYS[0]))]
    figure.key(key + shape_key(variants))
    return figure


def _scaled(axes: Axes, measure: str, values: np.ndarray) -> np.ndarray:
    if measure == "pip":
        axes.set(ylabel="probability of an effect", ylim=(0, 1.05), yticks=[0, 0.5, 1])
    elif measure == "bayes_factor":
        values = np.log10(values.clip(1e-3))
        limits = min(np.nanmin(values), 0) - 0.3, 1.07 * max(np.nanmax(values), 1)
        axes.set(ylabel="log₁₀ Bayes factor", ylim=limits)
        axes.locator_params(axis="y", nbins=4, integer=True)
    else:
        axes.set_ylabel(P_LABEL)
        scale_neg_log10_p(axes, values)
    return values


@styled()
def draw_relative_risks(variants: pd.DataFrame, level: float) -> Figure:
    """The hierarchical model's 95% intervals, for the variants with the smallest p-values."""
    top = variants[variants["carriers"] > 0].nlargest(_EFFECTS_SHOWN, "neg_log10_p")
    figure, y = Figure(7.5, 0.2 * len(top) + 0.65), np.arange(len(top))
    axes = figure.panel(2.3, 0.1, 5, 0.2 * len(top), xscale="log", ylim=(len(top) - 0.5, -0.5))
    colours = np.where(top["q"] <= level, COLOURS[0], GREYS[0]).tolist()
    axes.axvline(1, color=MUTED, lw=0.8)
    axes.hlines(y, top["low"], top["high"], colors=colours, lw=1.3)
    axes.scatter(top["relative_risk"], y, s=22, c=colours, lw=0, zorder=3)
    names = [plain(f"{v.chrom}:{v.pos} {v.ref}>{v.alt}", 28) for v in top.itertuples()]
    axes.set_yticks(y, names)
    if top["high"].max() < 1e3 * min(top["low"].min(), 1):
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda risk, _: f"{risk:g}")
    axes.minorticks_off()
    axes.set_xlabel("relative risk, with its 95% interval")
    return figure
