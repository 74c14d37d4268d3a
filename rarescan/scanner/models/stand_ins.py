"""Restates a binary trait's scores so that their null distribution is given who was called.

At a selective site (see missing_calls.py), each carrier gives way to a stand-in: a further row,
whose risk is fitted again among the called. The missing calls are dropped. Variances, exact tails,
saddlepoints and draws then follow with no change of their own.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.models.missing_calls import NEGLIGIBLE, Uncalled
from rarescan.scanner.ragged import expand_ranges, owners_of, starts_of
from rarescan.scanner.scores.genotypes import AnalysedGenotypes, Projection, variant_sums
from rarescan.scanner.scores.set_scores import SetCovariance, SetScores
from rarescan.scanner.sets import VariantSets
from rarescan.scanner.variants import CarrierLists

_FEW_UNCALLED = 0.03  # a share of the people, which cannot raise the others' variance by more
_IMPUTED = 0.003  # copies, fewer than any stored dosage
_TRACE = 1e-6  # copies, too few to make a carrier


def imputed_calls(covariance: SetCovariance) -> Uncalled:
    """The missing calls of the variants that have enough to matter."""
    variances = covariance.genotypes.projection.variances
    share = _FEW_UNCALLED if variances.max() == 1 else NEGLIGIBLE
    return _uncalled(covariance.carriers, covariance.mac, variances, share * variances.sum())


@kernel
def _uncalled(carriers: CarrierLists, mac: Floats, variances: Floats, fewest: float) -> Uncalled:
    listed, samples, copies, _ = carriers
    starts, people, end = np.zeros_like(listed), np.empty_like(samples), 0
    for variant in range(len(mac)):
        first, stop = np.uint64(listed[variant]), np.uint64(listed[variant + 1])
        if stop - first > fewest and mac[variant] > 0:
            for entry in range(first, stop):
                people[np.uint64(end)] = samples[entry]
                end += np.isnan(copies[entry]) & (variances[np.uint32(samples[entry])] > 0)
            if end - starts[variant] <= fewest:
                end = starts[variant]
        starts[variant + 1] = end
    return Uncalled(starts, people[:end])


def with_stand_ins(
    trait: SetScores, risks: Floats, residuals: Floats, selective: Indexes, shifts: Floats
) -> tuple[SetScores, Floats, Floats]:
    """The scores, risks and residuals, with the stand-ins after the cohort's people.

    `shifts` are in log odds, by selective variant. A site called in cases or controls alone has an
    infinite one, and leaves its sets.
    """
    covariance = trait.covariance
    old, n_people, n_variants = covariance.genotypes, len(risks), len(covariance.maf)
    sizes, mac = np.zeros(n_variants), old.mac.copy()
    sizes[selective] = np.abs(shifts) + 1
    mac[np.isinf(sizes)] = 0
    starts, people, values = _without(
        *old[:3], covariance.shared(imputed_calls), sizes > 0, n_people
    )
    counts = np.diff(starts)[selective]
    _, entries = expand_ranges(starts[selective], starts[selective + 1])
    originals = people[entries]
    new_risks = expit(logit(risks[originals]) + shifts.repeat(counts)).clip(1e-12, 1 - 1e-12)
    new_residuals = (residuals[originals] > 0) - new_risks
    stand_ins = people.copy()
    stand_ins[entries] = n_people + np.arange(len(entries))
    residuals = np.append(residuals, new_residuals)
    own = old._replace(starts=starts, people=stand_ins, values=values)
    scores = variant_sums(own, residuals)

    # Within a set one row must serve a person, or variants that share carriers would seem
    # independent. Members that this changes are copied. A last entry, for an imaginary person
    # with no variance, brings each copy's score back to the variant's own.
    sets = covariance.sets.where(mac[covariance.sets.members] > 0).normalised()
    places, rows = _shared_rows(sets, sizes, starts, people, stand_ins, np.full(n_people, -1))
    copied = sets.members[places]
    copy_starts, copy_entries = expand_ranges(starts[copied], starts[copied + 1])
    sums = np.bincount(owners_of(copy_starts), values[copy_entries] * residuals[rows], len(copied))
    rows = np.insert(rows, copy_starts[1:], len(residuals) + np.arange(len(copied)))
    residuals = np.append(residuals, (scores[copied] - sums) / _TRACE)
    members = sets.members.copy()
    members[places] = n_variants + np.arange(len(copied))

    variances, basis = old.projection
    new_risks = np.append(new_risks, np.zeros(len(copied)))
    originals = np.append(originals, np.full(len(copied), people[0]))
    new_variances = new_risks * (1 - new_risks)
    new_basis = basis[originals] * np.sqrt(new_variances / variances[originals])[:, None]
    projection = Projection(np.append(variances, new_variances), np.vstack([basis, new_basis]))
    source = np.append(np.arange(n_variants), copied)
    genotypes = old._replace(
        starts=starts_of(np.append(np.diff(starts), np.diff(copy_starts) + 1)),
        people=np.append(stand_ins, rows),
        values=np.append(values, np.insert(values[copy_entries], copy_starts[1:], _TRACE)),
        mac=mac[source],
        loadings=old.loadings[source],
        projection=projection,
    )
    _renew_loadings(genotypes, np.append(selective, members[places]))
    covariance = replace(
        covariance,
        genotypes=genotypes,
        maf=covariance.maf[source],
        sets=sets._replace(members=members),
        stand_ins=len(new_risks),
    )
    restated = replace(trait, covariance=covariance, values=scores[source])
    return restated, np.append(risks, new_risks), residuals


@kernel
def _without(
    starts: Indexes,
    people: NDArray[np.int32],
    values: Floats,
    uncalled: Uncalled,
    chosen: NDArray[np.bool_],
    n_people: int,
) -> tuple[Indexes, NDArray[np.int32], Floats]:
    """The lists without the chosen variants' missing calls, or what those give to relatives."""
    uncalled_at = np.full(n_people, -1)
    kept, end = np.zeros_like(starts), 0
    kept_people, kept_values = np.empty_like(people), np.empty_like(values)
    for variant in range(len(chosen)):
        for at in range(uncalled.starts[variant], uncalled.starts[variant + 1]):
            uncalled_at[uncalled.people[at]] = variant
        for entry in range(starts[variant], starts[variant + 1]):
            is_call = uncalled_at[people[entry]] != variant and abs(values[entry]) > _IMPUTED
            if is_call or not chosen[variant]:
                kept_people[end], kept_values[end] = people[entry], values[entry]
                end += 1
        kept[variant + 1] = end
    return kept, kept_people[:end], kept_values[:end]


@kernel
def _shared_rows(
    sets: VariantSets,
    sizes: Floats,
    starts: Indexes,
    people: NDArray[np.int32],
    stand_ins: NDArray[np.int32],
    row_of: Indexes,
) -> tuple[Indexes, NDArray[np.int32]]:
    """Give each person, within a set, the stand-in of their most selective member by `sizes`.

    Returns the places in `sets.members` whose rows then change, and those rows.
    """
    places, rows = [0][:0], [0][:0]
    size_of = np.zeros(len(row_of))
    for i in range(len(sets.starts) - 1):
        members, is_affected = sets.members[sets.starts[i] : sets.starts[i + 1]], False
        for variant in members:
            for entry in range(starts[variant], starts[variant + 1] if sizes[variant] else 0):
                if sizes[variant] > size_of[people[entry]]:
                    size_of[people[entry]], row_of[people[entry]] = sizes[variant], stand_ins[entry]
                    is_affected = True
        for k in range(len(members) if is_affected else 0):
            changes, first, stop = False, starts[members[k]], starts[members[k] + 1]
            for entry in range(first, stop):
                row = row_of[people[entry]]
                changes |= (row >= 0) & (row != stand_ins[entry])
            if changes:
                places.append(sets.starts[i] + k)
                for entry in range(first, stop):
                    rows.append(int(max(row_of[people[entry]], np.int64(people[entry]))))
        for variant in members:
            for entry in range(starts[variant], starts[variant + 1] if sizes[variant] else 0):
                size_of[people[entry]], row_of[people[entry]] = 0.0, -1
    return np.array(places), np.array(rows).astype(np.int32)


@kernel
def _renew_loadings(genotypes: AnalysedGenotypes, variants: Indexes) -> None:
    basis, loadings = genotypes.projection.basis, genotypes.loadings
    for variant in variants:
        loadings[variant] = 0
        for entry in range(genotypes.starts[variant], genotypes.starts[variant + 1]):
            for k in range(basis.shape[1]):
                loadings[variant, k] += genotypes.values[entry] * basis[genotypes.people[entry], k]
