"""What the annotations say of a few variants, as text for a reader."""

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.annotation.table import Annotations

_CONSEQUENCE = "consequence"


def describe(table: Annotations, rows: NDArray[np.int64]) -> dict[str, list[str]]:
    """Two columns: the `consequence`, and as `annotations` all else that the run has read."""
    found: dict[int, dict[str, list[str]]] = {row: {} for row in rows.tolist()}
    for column, values in table.numbers.items():
        for row, its in found.items():
            if not np.isnan(values[row]):
                its[column] = [f"{values[row]:.4g}"]
    for column, (labelled, codes, names) in table.labels.items():
        wanted = np.isin(labelled, rows)
        for row, code in zip(labelled[wanted].tolist(), codes[wanted].tolist(), strict=True):
            found[row].setdefault(column, []).append(names[code])
    texts = [{column: ",".join(its) for column, its in found[row].items()} for row in rows.tolist()]
    return {
        _CONSEQUENCE: [text.pop(_CONSEQUENCE, "") for text in texts],
        "annotations": ["; ".join(map("=".join, text.items())) for text in texts],
    }
