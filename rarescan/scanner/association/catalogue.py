"""The tests by name, and their results as one table with a note wherever there is no p-value."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats
from rarescan.scanner.association.acat import acat_o, acat_v
from rarescan.scanner.association.batch import Outcome, SetBatch, TraitBatch
from rarescan.scanner.association.burden import burden
from rarescan.scanner.association.genotypes import weighted_sums
from rarescan.scanner.association.given_calls import given_calls
from rarescan.scanner.association.single import single
from rarescan.scanner.association.skat import skat
from rarescan.scanner.association.skat_o import skat_o
from rarescan.scanner.association.vt import vt
from rarescan.scanner.association.vt_permutation import vt_permutation


class AssociationTest(NamedTuple):
    run: Callable[[TraitBatch], Outcome]
    details: tuple[str, ...]


_ESTIMATES = ("statistic", "effect", "se", "odds_ratio")

TESTS = {
    "skat": AssociationTest(skat, ("statistic",)),
    "vt": AssociationTest(vt, ("statistic", "threshold")),
    "vt-perm": AssociationTest(vt_permutation, ("statistic", "threshold", "permutations")),
    "burden": AssociationTest(burden, _ESTIMATES),
    "skat-o": AssociationTest(skat_o, ("rho",)),
    "acat-v": AssociationTest(acat_v, ()),
    "acat-o": AssociationTest(acat_o, ()),
    "single": AssociationTest(single, _ESTIMATES),
}


COMMON_FIELDS = ("neg_log10_p", "note", "n_variants", "mac")


class Note(IntEnum):
    TESTED = 0
    NO_VARIANTS = 1
    NO_VARIATION = 2
    FAILED = 3
    OTHER_CHROMOSOME = 4
    OUTSIDE_REGION = 5


NOTE_TEXTS = {
    Note.TESTED: "",
    Note.NO_VARIANTS: "no variants to test",
    Note.NO_VARIATION: "no variation beyond the covariates",
    Note.FAILED: "the computation failed",
    Note.OTHER_CHROMOSOME: "its chromosome is not in the genotypes",
    Note.OUTSIDE_REGION: "outside the region",
}


def p_values(neg_log10_p: NDArray[np.floating]) -> Floats:
    """Never 0: they stop at the smallest normal double."""
    return np.maximum(10.0 ** -np.asarray(neg_log10_p, np.float64), np.finfo(float).tiny)


def result_fields(tests: Sequence[str]) -> list[str]:
    details = {name for test in tests for name in TESTS[test].details}
    in_order = dict.fromkeys(name for test in TESTS.values() for name in test.details)
    return [*COMMON_FIELDS, *(name for name in in_order if name in details)]


def run_tests(trait: TraitBatch, tests: Sequence[str]) -> Floats:
    """An array by `result_fields`, set and test. A set that fails does not affect the others."""
    fields, batch = result_fields(tests), trait.batch
    table = np.full((len(fields), batch.sets.n_sets, len(tests)), np.nan)
    table[2:4] = batch.shared(_sizes)[:, :, None]
    trait = given_calls(trait)
    for column, test in enumerate(tests):
        _fill(table[:, :, column], fields, TESTS[test].run, trait)
    return table


def _fill(
    table: Floats, fields: list[str], test: Callable[[TraitBatch], Outcome], trait: TraitBatch
) -> None:
    n_sets = trait.batch.sets.n_sets
    try:
        outcome = trait.shared(test)
    except (ArithmeticError, MemoryError, np.linalg.LinAlgError):
        table[1] = Note.FAILED
        for half in np.array_split(np.arange(n_sets), 2) if n_sets > 1 else ():
            part = replace(trait, batch=trait.batch.take(half))
            _fill(table[:, half[0] : half[-1] + 1], fields, test, part)
        return
    tested = np.isfinite(outcome.log_p)
    reasons = np.where(np.isnan(outcome.log_p), Note.NO_VARIATION, Note.FAILED)
    table[1] = np.where(tested, Note.TESTED, np.where(table[2] > 0, reasons, Note.NO_VARIANTS))
    for name, values in {"neg_log10_p": 0 - outcome.log_p / np.log(10), **outcome.details}.items():
        table[fields.index(name)] = np.where(tested, values, np.nan)


def _sizes(batch: SetBatch) -> Floats:
    unweighted = batch.sets._replace(weights=np.ones(len(batch.sets.members)))
    return np.stack([batch.sets.sizes, weighted_sums(unweighted, batch.genotypes.mac)])
