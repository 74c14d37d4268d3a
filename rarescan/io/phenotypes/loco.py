"""REGENIE's step 1 predictions, each made with one chromosome left out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.phenotypes.samples import no_overlap, positions_in
from rarescan.io.storage.files import PathOrUrl, locate
from rarescan.io.tables import Table
from rarescan.io.tables.arrays import as_strings
from rarescan.io.tables.table import Columns, fold
from rarescan.io.tables.text import read_lines
from rarescan.scanner.genome import chromosome_key

Predictions = dict[str, NDArray[np.float64]]


class NoPredictionsError(InputError):
    """A trait has no file, or only NA in it. This names no sample, so it may be recorded."""


def read_loco(
    pred_list_path: PathOrUrl, *, traits: Sequence[str], sample_ids: Sequence[str]
) -> dict[str, Predictions]:
    """Return {trait: {chromosome key: a prediction per sample ID, NaN if it has none}}.

    REGENIE's chromosome 23 stands for both sex chromosomes, so it is given as X and as Y.
    """
    files = _read_list(pred_list_path)
    by_folded_name = {fold(name): path for name, path in files.items()}
    predictions = {}
    for trait in traits:
        written = files.get(trait) or by_folded_name.get(fold(trait))
        if written is None:
            raise NoPredictionsError(
                f"{pred_list_path}: no predictions for {trait!r}, only for {', '.join(files)}"
            )
        # The list holds the paths of the machine that ran step 1, and is often copied.
        folder = locate(pred_list_path).parent
        places = locate(written, folder), locate(written), folder / Path(written).name
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            raise NoPredictionsError(
                f"{pred_list_path}: {written} does not exist, nor is it in {folder}"
            )
        predictions[trait] = _read_predictions(path, as_strings(sample_ids))
    return predictions


def _read_list(path: PathOrUrl) -> dict[str, str]:
    files = {}
    for block in read_lines(path):
        for line, number in zip(block.text.to_pylist(), block.numbers, strict=True):
            words = line.strip().split(maxsplit=1)
            if len(words) < 2 or words[0] == "FID_IID":
                raise InputError(
                    f"{path}, line {number}: expected a trait and its .loco file, "
                    "as in REGENIE's _pred.list"
                )
            if words[0] in files:
                raise InputError(f"{path}, line {number}: {words[0]!r} is listed twice")
            files[words[0]] = words[1]
    if not files:
        raise InputError(f"{path}: the file is empty")
    return files


def _read_predictions(path: PathOrUrl, sample_ids: pa.Array) -> Predictions:
    rows = (
        (number, words.values)
        for block in read_lines(path)
        for number, words in zip(
            block.numbers,
            pc.ascii_split_whitespace(pc.ascii_trim_whitespace(block.text)),
            strict=True,
        )
    )
    _, header = next(rows, (0, None))
    if header is None or header[0].as_py() != "FID_IID":
        raise InputError(f"{path}: a .loco file starts with FID_IID and the samples")
    columns = _columns_of_samples(path, header[1:].cast(pa.large_string()), sample_ids)

    predictions, seen = {}, set()
    for number, words in rows:
        if len(words) != len(header):
            raise InputError(
                f"{path}, line {number}: {len(words) - 1} predictions for {len(header) - 1} samples"
            )
        cells = pa.table({"prediction": words[1:]})
        row = Table(Columns(str(path), ("prediction",)), cells, np.full(len(cells), number))
        values = np.append(row.numbers("prediction"), np.nan)[columns]
        chromosome = chromosome_key(words[0].as_py(), autosomes=None)
        if chromosome in seen:
            raise InputError(f"{path}, line {number}: chromosome {chromosome} is listed twice")
        seen.add(chromosome)
        if not np.isnan(values).all():
            predictions[chromosome] = values
    if not seen:
        raise InputError(f"{path}: the file has samples but no predictions")
    if not predictions:
        raise NoPredictionsError(f"{path}: the predictions are NA for every genotyped sample")
    return predictions


def _columns_of_samples(
    path: PathOrUrl, names: pa.Array, sample_ids: pa.Array
) -> NDArray[np.int64]:
    """Each sample's column, or -1. Either half of FID_IID may hold underscores of its own."""
    known = {name: sample for sample, name in enumerate(sample_ids.to_pylist())}
    columns = positions_in(sample_ids, names)
    if pc.count_distinct(names).as_py() < len(names):
        raise InputError(f"{path}: a sample is listed twice")
    for column in np.setdiff1d(np.arange(len(names)), columns).tolist():
        name = names[column].as_py()
        half = name[len(name) // 2 + 1 :]
        if name == f"{half}_{half}":
            endings = [half]
        else:
            endings = [name[at + 1 :] for at, letter in enumerate(name) if letter == "_"]
        sample = next((known[ending] for ending in endings if ending in known), None)
        if sample is None:
            continue
        if columns[sample] >= 0:
            raise InputError(
                f"{path}: both {names[columns[sample]]} and {name} "
                f"could be sample {sample_ids[sample]}"
            )
        columns[sample] = column
    if (columns < 0).all():
        raise no_overlap(str(path), names, sample_ids)
    return columns
