"""Each set's p-values under several weightings, from a run or a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.runs.p_values import STATISTIC_NAMES, Statistic, open_results_table
from rarescan.io.tables import Table, TableFile, TableSource
from rarescan.scanner.annotation.vocabulary import COMBINED

_SET_NAMES = ("set", "gene", "region", "id", "name")


@dataclass(frozen=True)
class WeightingResults:
    """One trait and test, or one plain table."""

    analysis: dict[str, str]  # its trait and test, where the input names them
    sets: pd.DataFrame  # the columns that name each set
    weightings: list[str]
    log_p: NDArray[np.float64]  # natural logs, by set and weighting; NaN is untested


def read_weighting_results(source: TableSource, weights: Sequence[str]) -> list[WeightingResults]:
    """Read a row per set and weighting, as runs have, or else a column per weighting."""
    if len(set(weights)) < len(weights):
        raise InputError(f"--weights names {max(weights, key=weights.count)!r} more than once")
    file = open_results_table(source, header_has=[*_SET_NAMES, *STATISTIC_NAMES, *weights])
    if file.columns.find("weights"):
        return _read_long(file, weights)
    return [_read_wide(file, weights)]


def _read_wide(file: TableFile, weights: Sequence[str]) -> WeightingResults:
    columns = file.columns
    identity = columns.find(*_SET_NAMES) or columns.names[0]
    names = [columns.require(name) for name in weights]
    names = names or [name for name in columns.names if name and name != identity]
    if not names:
        raise InputError(f"{columns.source}: a column of set names and one of p-values are needed")
    table = file.read([identity, *names])
    sets = _text(table, [] if identity in names else [identity])
    table.refuse(sets.duplicated().to_numpy(), identity, "is listed more than once")
    statistics = [Statistic.find(columns, column=name) for name in names]
    try:
        log_p = [statistic.log_p(statistic.read(table)) for statistic in statistics]
    except InputError as error:
        hint = "" if weights else ". Name the columns of p-values with --weights"
        raise InputError(f"{error}{hint}") from None
    return WeightingResults({}, sets, names, np.column_stack(log_p))


def _read_long(file: TableFile, weights: Sequence[str]) -> list[WeightingResults]:
    columns = file.columns
    statistic = Statistic.find(columns, column=columns.find("neg_log10_p"))
    analysis = list(filter(None, map(columns.find, ["trait", "test"])))
    identity = [columns.require(*_SET_NAMES), *filter(None, [columns.find("chrom")])]
    weighting = columns.require("weights")
    table = file.read([statistic.column, weighting, *analysis, *identity])
    log_p = statistic.log_p(statistic.read(table))
    labels = _text(table, [*analysis, *identity, weighting])
    table.refuse(labels.duplicated().to_numpy(), identity[0], "has this weighting twice")

    present = list(labels[weighting].unique())
    if unknown := [name for name in weights if name not in present]:
        raise InputError(
            f"{columns.source} has no weighting {unknown[0]!r}, only {', '.join(present[:20])}"
        )
    chosen = list(weights) or [name for name in present if name != COMBINED] or present
    labels = labels[labels[weighting].isin(chosen)]
    results = []
    for key, rows in labels.groupby(analysis, sort=False) if analysis else [((), labels)]:
        row = rows.groupby(identity, sort=False).ngroup().to_numpy()
        matrix = np.full((row.max() + 1, len(chosen)), np.nan)
        matrix[row, pd.Index(chosen).get_indexer(rows[weighting])] = log_p[rows.index]
        sets = rows[identity].drop_duplicates(ignore_index=True)
        results.append(
            WeightingResults(dict(zip(analysis, key, strict=True)), sets, chosen, matrix)
        )
    return results


def _text(table: Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: table.text(name).to_pandas() for name in names})
