"""A grid of panels with one legend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rarescan.reports.figures.style import Figure, plain, styled

_PANEL_INCHES = 3.4, 2.6
_MOST_PANELS = 12  # in either direction
_LONGEST = 60


@contextmanager
def panels(
    path: Path,
    title: str,
    rows: Sequence[str],
    columns: Sequence[str],
    x: str,
    y: str,
    **share: Any,
) -> Iterator[Any]:
    """Yield the axes by row and column, then save the figure. Surplus panels are left out."""
    rows, columns = rows[:_MOST_PANELS], columns[:_MOST_PANELS]
    width, height = _PANEL_INCHES
    size = max(width * len(columns), 5) + 2, height * len(rows) + 1.2
    with styled():
        figure = Figure(*size, layout="constrained")
        axes = figure.subplots(len(rows), len(columns), squeeze=False, **share)
        for axis, name in zip(axes[0], columns, strict=True):
            axis.set_title(plain(name, _LONGEST), fontsize="medium")
        for axis, name in zip(axes[:, 0], rows, strict=True):
            axis.set_ylabel(plain(name, _LONGEST))
        yield axes
        legend: dict[str, Any] = {}
        for axis in axes.flat:
            legend |= {
                name: line for line, name in zip(*axis.get_legend_handles_labels(), strict=True)
            }
        if legend:
            figure.legend(
                list(legend.values()),
                [plain(name, _LONGEST) for name in legend],
                loc="outside right center",
            )
        figure.suptitle(title)
        figure.supxlabel(x, fontsize="medium")
        figure.supylabel(y, fontsize="medium")
        figure.savefig(path, dpi=110)
