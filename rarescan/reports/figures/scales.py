"""Axes that several figures share: -log10 p, and positions along the genome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rarescan.reports.figures.style import plain
from rarescan.scanner.array_types import Floats, Indexes

P_LABEL = "\N{MINUS SIGN}log₁₀ p"
INCHES_PER_LETTER = 0.075

_KNEE = 10  # above which a tall axis is logarithmic
_TALL = 40
_CELLS_PER_INCH = 100  # a dot is five cells wide
_MOST_VECTORS = 5000  # more dots than this are an image inside an SVG


def _squeeze(neg_log10_p: Any) -> Any:
    return np.minimum(neg_log10_p, _KNEE) + _KNEE / 2 * np.log(
        np.maximum(neg_log10_p, _KNEE) / _KNEE
    )


def _stretch(drawn: Any) -> Any:
    return np.minimum(drawn, _KNEE) * np.exp(2 * np.maximum(drawn - _KNEE, 0) / _KNEE)


def scale_neg_log10_p(axes: Axes, neg_log10_p: Any, which: str = "y") -> None:
    """Make room for these -log10 p. A few huge ones must not flatten all the others."""
    top = max(float(np.nanmax(neg_log10_p, initial=0)), 3)
    axis = getattr(axes, f"{which}axis")
    if top > _TALL:
        getattr(axes, f"set_{which}scale")("function", functions=(_squeeze, _stretch))
        steps = (1, 2, 5) if top < 500 else (1, 3) if top < 5000 else (1,)
        ticks = [0, 5, *(step * 10**power for power in range(1, 8) for step in steps)]
        ticks = ticks[: np.searchsorted(ticks, top) + 1]
        axis.set_ticks(ticks)
        top = 1.15 * max(top, ticks[-1])
    else:
        top *= 1.07
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.set(**{f"{which}lim": (0, top)})


def scale_positions(axes: Axes, chrom: str, first: float, last: float) -> None:
    unit, size = ("Mb", 1e6) if last >= 1e6 and last - first >= 2e4 else ("kb", 1e3)
    axes.set_xlim(first, last)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda position, _: f"{position / size:,.10g}")
    axes.set_xlabel(f"chromosome {plain(chrom)} ({unit})")


def inches(axes: Axes) -> Floats:
    return np.array(axes.bbox.size) / axes.figure.dpi


def thinned(axes: Axes, x: Floats, y: Floats) -> Indexes:
    """Which points to draw: one of each group that would fall on the same spot.

    The axes' limits and scales must be set. Points with no value are left out.
    """
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) <= _MOST_VECTORS:
        return rows
    shape = (inches(axes) * _CELLS_PER_INCH).astype(int) + 1
    cells = np.zeros(len(rows), np.intp)
    for axis, values, size in zip((axes.xaxis, axes.yaxis), (x, y), shape, strict=True):
        scale = axis.get_transform().transform
        low, high = scale(axis.get_view_interval())
        cell = (scale(values[rows]) - low) * ((size - 1) / (high - low))
        cells = cells * size + cell.clip(0, size - 1).astype(np.intp)
    kept = np.full(shape.prod(), -1)
    kept[cells] = rows
    return kept[kept >= 0]


def scatter(axes: Axes, x: Floats, y: Floats, **style: Any) -> None:
    if len(rows := thinned(axes, x, y)):
        axes.plot(x[rows], y[rows], rasterized=len(rows) > _MOST_VECTORS, **style)


@dataclass(frozen=True)
class GenomeAxis:
    """Chromosomes or genes side by side, each from its first position to its last."""

    names: Sequence[str]
    first: Floats
    last: Floats
    shift: Floats  # from a position to its place on the axis

    @classmethod
    def of(cls, names: Sequence[str], codes: Indexes, start: Any, end: Any) -> "GenomeAxis":
        first, last = np.full(len(names), np.inf), np.zeros(len(names))
        np.minimum.at(first, codes, np.asarray(start, float))
        np.maximum.at(last, codes, np.asarray(end, float))
        first = np.minimum(first, last)
        lengths = last - first + 1
        padded = lengths + lengths.sum() * min(0.012, 0.1 / max(len(names), 1))
        places = np.cumsum(padded) - padded
        return cls(names, first, last, places - first if len(names) > 1 else 0 * first)

    def label(self, axes: Axes, name: str, chrom: str | None = None) -> None:
        """Name as many chromosomes or genes as there is room for. A lone one gets its positions."""
        starts, ends = self.first + self.shift, self.last + self.shift
        margin = max(0.012 * (ends[-1] - starts[0]), 10)
        low, high = starts[0] - margin, ends[-1] + margin
        if len(self.names) == 1:
            scale_positions(axes, chrom or self.names[0], low, high)
            return
        per_letter = INCHES_PER_LETTER * (high - low) / inches(axes)[0]
        ticks, free = {}, -np.inf
        for middle, text in zip((starts + ends) / 2, map(plain, self.names), strict=True):
            half = per_letter * (len(text) + 0.7) / 2
            if middle - half >= free:
                ticks[middle], free = text, middle + half
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.tick_params(axis="x", length=0, pad=5)
        axes.set(xlim=(low, high), xlabel=name)


def spread(wanted: Floats, widths: Floats, low: float, high: float) -> Floats:
    """Centres for labels in ascending order: near those wanted, in bounds and not overlapping."""
    before = np.cumsum(widths) - widths / 2
    slack = wanted - before
    pushed_right = np.maximum.accumulate(slack)
    pushed_left = np.minimum.accumulate(slack[::-1])[::-1]
    return before + np.clip((pushed_left + pushed_right) / 2, low, max(low, high - widths.sum()))
