"""Names the labels that an option asks for and no variant has."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

import numpy as np

from rarescan.errors import InputError
from rarescan.scanner.annotation.table import Annotations
from rarescan.scanner.annotation.vocabulary import RANKED, is_usual_category, standard_label

_LEAST_LIKENESS = 0.8


def unmatched(column: str, labels: Iterable[str], table: Annotations) -> Iterator[str]:
    """A sentence for each such label. A misspelt category or standard term is an error."""
    if column not in table.labels:
        return
    _, codes, names = table.labels[column]
    present = {names[code] for code in np.flatnonzero(np.bincount(codes)).tolist()}
    asked = {standard_label(column, label): label for label in labels}
    for word, label in asked.items():
        if word in present:
            continue
        is_closed = column in RANKED or (column == "category" and not is_usual_category(word))
        if is_closed and word not in names:
            for name in names:
                if name not in asked and _is_misspelling(word, name):
                    raise InputError(
                        f"the {column} {label!r} is nowhere in the annotations. "
                        f"Did you mean {name!r}? If not, leave it out"
                    )
        yield f"No variant of this run has {column} {label!r}."


def _is_misspelling(word: str, name: str) -> bool:
    """Names that differ in a number, such as missense_1 and missense_5, are meant to differ."""
    if re.findall(r"\d", word) != re.findall(r"\d", name):
        return False
    likeness = SequenceMatcher(None, word, name).ratio()
    return likeness >= _LEAST_LIKENESS or sorted(word) == sorted(name)
