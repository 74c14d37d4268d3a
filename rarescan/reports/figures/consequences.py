"""A variant's consequence as the shape of its marker."""

from typing import Any

import numpy as np
import pandas as pd

from rarescan.reports.figures.style import MUTED, dots
from rarescan.scanner.annotation.vocabulary import LOSS_OF_FUNCTION, NONSYNONYMOUS

_NAMES = {"v": "loss of function", "D": "protein-altering", "o": "other or unannotated"}


def shapes_of(variants: pd.DataFrame) -> np.ndarray:
    terms = variants.get("consequence", pd.Series("", variants.index))
    return np.select([terms.isin(LOSS_OF_FUNCTION), terms.isin(NONSYNONYMOUS)], ["v", "D"], "o")


def shape_key(variants: pd.DataFrame) -> list[tuple[str, dict[str, Any]]]:
    """The legend's entries for the marker shapes in use, or none if all are circles."""
    used = set(shapes_of(variants))
    if used == {"o"}:
        return []
    return [(name, dots(MUTED, 5, marker=shape)) for shape, name in _NAMES.items() if shape in used]
