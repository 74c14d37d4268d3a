"""Reads the files that --weights, --masks and --strata may name."""

import re

import numpy as np
import pyarrow.compute as pc

from rarescan.errors import InputError
from rarescan.io.annotations.sites import Sites
from rarescan.io.sets import read_sets
from rarescan.io.sets.words import Words, content_lines
from rarescan.io.tables import MISSING, open_table
from rarescan.io.tables.table import NUMBER
from rarescan.scanner.annotation import masks, recalibration, strata, weights
from rarescan.scanner.annotation.table import Rule
from rarescan.scanner.annotation.vocabulary import standard_label

_WEIGHT_COLUMNS = ("weight", "probability", "value", "recalibrated")
_DEFAULT_CLASSES = ("default", "missing", "other")


def read_weight_map(column: str, path: str) -> tuple[Rule, float]:
    """A table of classes or of scores, and their weights. Also return its default weight."""
    table = open_table(path, header_has=_WEIGHT_COLUMNS).read()
    value = table.columns.require(*_WEIGHT_COLUMNS)
    others = [name for name in table.columns.names if name and name != value]
    key = table.columns.find(column, "class", "category", "score") or next(iter(others), value)
    values = table.weights(value)
    labels = [standard_label(column, label) for label in table.text(key).to_pylist()]
    is_default = np.isin(labels, [*_DEFAULT_CLASSES, *(word.lower() for word in MISSING)])
    weight_of: dict[str, float] = {}
    for row, label in enumerate(np.where(is_default, "", labels).tolist()):
        if weight_of.setdefault(label, values[row]) != values[row]:
            table.fail(row, key, "has another weight on an earlier line")
    default = weight_of.pop("", 0.0)
    if 2 * sum(bool(re.match(NUMBER, x.replace(",", "."))) for x in weight_of) <= len(weight_of):
        return weights.class_values(column, weight_of, path), default
    points = table.take(np.flatnonzero(~is_default))
    mapping = recalibration.from_points(path, points.numbers(key), points.numbers(value))
    return weights.recalibrated(column, mapping), default


def fit_labelled_scores(column: str, path: str) -> recalibration.Recalibration:
    """Fit on a table of labelled variants, with their scores."""
    file = open_table(path, header_has=["label"])
    score = file.columns.require(column, "score")
    table = file.read([score, "label"])
    labels = pc.utf8_lower(table.text("label", missing=MISSING)).to_pandas()
    damaging = labels.isin(recalibration.DAMAGING_LABELS).to_numpy()
    known = damaging | labels.isin(recalibration.NEUTRAL_LABELS).to_numpy()
    problem = "is not 1 or 0, damaging or neutral, or pathogenic or benign"
    table.refuse(~known & labels.notna().to_numpy(), "label", problem)
    scores = table.numbers(score)
    known &= ~np.isnan(scores)
    return recalibration.fit(path, scores[known], damaging[known])


def read_mask_file(path: str) -> dict[str, Rule]:
    """REGENIE's `name category,category`."""
    listed: dict[str, list[str]] = {}
    for lines in content_lines(path):
        words = Words.split(path, lines, " \t,;")
        words.refuse(words.widths < 2, "a mask is a name and its categories, as in M2 LoF,missense")
        rows = words.tails(1, "category")
        for name, category in zip(*rows.cells.to_pydict().values(), strict=True):
            listed.setdefault(name, []).append(category)
    if not listed:
        raise InputError(f"{path}: the file is empty")
    return {name: masks.union_of_categories(words) for name, words in listed.items()}


def read_strata_regions(path: str, sites: Sites) -> strata.Strata:
    """Regions are strata by their names, unless they have none or too many."""
    regions = read_sets(path)
    rows = regions.intervals_in(sites.genotypes.autosomes)
    rows = rows[rows["chrom"].isin(list(sites.numbers))]
    if rows.empty:
        raise InputError(f"{path}: it has no region on a chromosome of the genotypes")
    names, code = regions.names, rows["set"].to_numpy()
    if len(names) > strata.MAX_STRATA or any(re.search(r":\d+-\d+$", name) for name in names):
        names, code = ["inside"], 0 * code
    chrom = rows["chrom"].map(sites.numbers).to_numpy()
    return strata.from_regions(names, code, chrom, rows["start"].to_numpy(), rows["end"].to_numpy())
