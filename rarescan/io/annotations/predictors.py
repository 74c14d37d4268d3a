"""Two predictors' calls on the genotyped variants that both of them score."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.annotations.join import join
from rarescan.io.annotations.recognise import open_source
from rarescan.io.annotations.sites import LabelledGenotypes, Sites
from rarescan.io.tables import TableSource
from rarescan.scanner.annotation.filters import has_label, is_filter, parse_filter
from rarescan.scanner.annotation.table import Rule
from rarescan.scanner.annotation.vocabulary import DAMAGING, column_key

_DAMAGING_LABELS = {"polyphen": DAMAGING, "sift": ("deleterious",)}


def read_calls(
    genotypes: LabelledGenotypes, annotations: Sequence[TableSource], predictors: Sequence[str]
) -> list[NDArray[np.bool_]]:
    """For each predictor, whether it calls each allele damaging."""
    if len(predictors) != 2:
        raise InputError(f"give --predictor twice, not {len(predictors)} time(s)")
    rules = [_rule(predictor) for predictor in predictors]
    needs = [need for rule in rules for need in rule.needs]
    table, _ = join([open_source(file) for file in annotations], Sites(genotypes), needs)
    scored = table.once_per_allele
    for column, numeric, *_ in needs:
        scored = scored & (~np.isnan(table.numbers[column]) if numeric else table.has_label(column))
    if not scored.any():
        raise InputError(f"no genotyped variant is scored by both {' and '.join(predictors)}")
    return [rule.evaluate(table)[scored] for rule in rules]


def _rule(predictor: str) -> Rule:
    if (name := column_key(predictor)) in _DAMAGING_LABELS:
        return has_label(name, _DAMAGING_LABELS[name])
    if not is_filter(predictor):
        raise InputError(
            f"--predictor {predictor!r}: give polyphen, sift, or a rule such as 'CADD >= 20'"
        )
    return parse_filter(predictor)
