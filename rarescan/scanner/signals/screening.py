"""Shortlists one trait's candidates in one partition of the genome.

A score test without covariates, at one addition for each carrier, sets most aside. The rest are
kept if their likelihood ratio reaches z^2 / 2, for the z of `Screen.least_z`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.jit import kernel
from rarescan.scanner.models.likelihood.called import called_genotypes
from rarescan.scanner.models.likelihood.effects import LOG_LR, Likelihood, fit_effects
from rarescan.scanner.models.likelihood.fit import ConditionalFit
from rarescan.scanner.models.missing_calls import NEGLIGIBLE
from rarescan.scanner.models.null_model import NullModel
from rarescan.scanner.scores.genotypes import AnalysedGenotypes, Projection, gather, no_rows
from rarescan.scanner.scores.whitening import Whitening, variance_ratios
from rarescan.scanner.sets import VariantSets
from rarescan.scanner.signals.candidates import CANDIDATE, Candidates, Kind, members_of
from rarescan.scanner.variants import CarrierLists, Variants

# All candidates are counted by the variance of their score, in bins of a factor of 2 ** 0.5.
VARIANCE_BINS = 2.0 ** (np.arange(-24, 48) / 2)

MOST_ENTRIES = 2**25  # carriers of all the candidates held for one trait

_SCORE_MARGIN = 0.75  # share of the wanted z at which a plain score earns a closer look
_FEWEST_CARRIERS = 2  # one person's value cannot tell their variants from each other, or from noise
_FEWEST_AGGREGATED = 3  # variants, and people
_VERY_RARE_MAF, _VERY_RARE_COPIES = 0.001, 3.5
_SCORE, _VARIANCE, _COUNT = range(3)  # the columns of `_variant_scores`
_TIERS = 3  # singletons, very rare variants, and for sets other than windows all rare variants


@dataclass(frozen=True)
class TraitModel:
    """A trait's null models: one, or with --loco one for each chromosome, keyed by its number.

    The search spans the genome, so all have the projection of the first.
    """

    models: Mapping[int, NullModel]

    @property
    def first(self) -> NullModel:
        return next(iter(self.models.values()))

    @property
    def projection(self) -> Projection:
        return self.first.projection

    def model_of(self, chrom: Indexes) -> Indexes:
        """Each chromosome's position in `models`."""
        return np.searchsorted(list(self.models), chrom).clip(max=len(self.models) - 1)

    def fits(self) -> list[ConditionalFit]:
        return self.first.signal_fits(list(self.models.values()))

    def screening_scores(self, fit: ConditionalFit) -> Floats:
        """By null model and person: the values whose sum over carriers is a candidate's score."""
        scores, whitening = fit.screening_scores(), self.first.whitening
        return scores if whitening is None else np.ascontiguousarray(scores @ whitening.matrix)


class Screen(NamedTuple):
    """All that a task needs to screen candidates for one trait."""

    projection: Projection
    whitening: Whitening | None
    correlations: sparse.csr_array | None  # as in `NullModel`
    likelihoods: Sequence[Likelihood]  # a candidate may pass on any scale
    scores: Floats  # by null model and person, to be summed over carriers
    chromosomes: Sequence[int]  # of the null models
    least_z: tuple[float, float]  # of variants, and of aggregates

    @classmethod
    def of(
        cls, trait: TraitModel, fits: Sequence[ConditionalFit], least_z: tuple[float, float]
    ) -> "Screen":
        likelihoods, scores = [fit.likelihood for fit in fits], trait.screening_scores(fits[-1])
        relatives = trait.first.whitening, trait.first.correlations
        return cls(
            trait.projection,
            *relatives,
            likelihoods,
            scores,
            list(trait.models),
            least_z,
        )

    def genotypes(self, variants: Variants, *, summed: bool) -> tuple[AnalysedGenotypes, Floats]:
        """As `called_genotypes` gives them."""
        models = np.searchsorted(self.chromosomes, variants.chrom).clip(max=len(self.scores) - 1)
        return called_genotypes(
            variants, self.projection, self.whitening, self.likelihoods, models, summed=summed
        )

    def design_effects(self, starts: Indexes, people: NDArray[np.int32], values: Floats) -> Floats:
        """For each list g, g'Rg / g'g: by how much relatives' likeness inflates its evidence."""
        if self.correlations is None:
            return np.ones(len(starts) - 1)
        shape = len(starts) - 1, len(self.projection.variances)
        lists = sparse.csr_array((values, people, starts), shape)
        between, own = ((each * lists).sum(axis=1) for each in (lists @ self.correlations, lists))
        return 1 + np.maximum(between, 0) / np.maximum(own, 1e-300)

    def on(self, chrom: int) -> "Screen":
        """With only that chromosome's null model."""
        model = min(int(np.searchsorted(self.chromosomes, chrom)), len(self.chromosomes) - 1)
        own = slice(model, model + 1)
        likelihoods = [
            each._replace(eta=each.eta[own], gradients=each.gradients[own])
            for each in self.likelihoods
        ]
        return self._replace(likelihoods=likelihoods, scores=self.scores[own], chromosomes=[chrom])


class Shortlist(NamedTuple):
    candidates: Candidates
    log_lrs: Floats  # each one's log likelihood ratio
    variance_counts: Indexes  # of variants and of aggregates, by `VARIANCE_BINS`
    annotated: Indexes  # the annotation rows of a fixed share of the variants
    dropped: int = 0  # candidates that did not fit in memory
    floor: float = -np.inf  # the highest ratio among those

    @staticmethod
    def by_trait(parts: Iterable[Sequence["Shortlist"]]) -> list["Shortlist"]:
        """Join each trait's shortlists from many stretches, never holding much over the limit."""
        held: dict[int, list[Shortlist]] = {}
        entries: dict[int, int] = {}
        for part in parts:
            for trait, shortlist in enumerate(part):
                held.setdefault(trait, []).append(shortlist)
                entries[trait] = entries.get(trait, 0) + len(shortlist.candidates.people)
                if entries[trait] > 2 * MOST_ENTRIES:
                    held[trait], entries[trait] = [Shortlist.joined(held[trait])], MOST_ENTRIES
        return [Shortlist.joined(shortlists) for shortlists in held.values()]

    @staticmethod
    def joined(shortlists: Sequence["Shortlist"]) -> "Shortlist":
        """The strongest candidates that fit, which are the same however they were divided."""
        found, log_lrs, variance_counts, annotated, dropped, floors = zip(*shortlists, strict=True)
        pool, log_lr = Candidates.concatenate(found), np.concatenate(log_lrs)
        order = np.argsort(-log_lr)
        too_many = np.cumsum(np.diff(pool.starts)[order]) > MOST_ENTRIES
        floor = log_lr[order[too_many]].max(initial=max(floors))
        kept = np.flatnonzero(log_lr > floor)
        kept = kept[np.argsort(pool.table["key"][kept])]
        lost = sum(dropped) + len(pool) - len(kept)
        rows = np.sort(np.concatenate(annotated))
        return Shortlist(
            pool.take(kept), log_lr[kept], np.sum(variance_counts, axis=0), rows, lost, floor
        )


@dataclass(frozen=True)
class Screener:
    """Some rare variants of one chromosome, and the sets that start among them."""

    variants: Variants
    chrom: int
    n_own: int  # those after these only complete its sets
    finder: RowFinder
    sampling: int  # one annotated variant in this many is counted, or none if 0
    set_numbers: Indexes
    weighted: Sequence[VariantSets]  # by weighting
    are_windows: bool
    _latest: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def tiers(self) -> NDArray[np.int8]:
        mac, maf = self.variants.mac, self.variants.maf
        return (mac > 1.5).astype(np.int8) + ((mac > _VERY_RARE_COPIES) & (maf > _VERY_RARE_MAF))

    @cached_property
    def _sampled(self) -> tuple[Indexes, Indexes]:
        """Some annotated variants, and their rows in the annotations."""
        sampled = np.flatnonzero(self.variants.index[: self.n_own] % self.sampling == 0)
        rows = self.finder.rows(self.variants, sampled)
        return sampled[rows >= 0], rows[rows >= 0]

    def screen(self, screen: Screen) -> Shortlist:
        screen = screen.on(self.chrom)
        sums = _variant_scores(
            self.variants.carriers, screen.scores[0], screen.projection.variances
        )
        if screen.whitening is not None:
            sums[:, _VARIANCE] *= self._variance_ratios(screen.projection, screen.whitening)
        variance_counts = np.zeros((2, len(VARIANCE_BINS)), np.int64)
        least_z, least_aggregate_z = screen.least_z
        own = sums[: self.n_own]
        rows = _promising(own, _FEWEST_CARRIERS, _SCORE_MARGIN * least_z, variance_counts[0])
        found = as_candidates(self.variants.take(rows), Kind.RARE, self.finder, screen)
        parts = [_shortlisted(found, screen, least_z)]
        n_tiers = _TIERS - self.are_windows
        for weighting, sets in enumerate(self.weighted):
            totals = _aggregate_scores(sets, self.tiers, n_tiers, sums)
            least = _SCORE_MARGIN * least_aggregate_z
            if len(chosen := _promising(totals, _FEWEST_AGGREGATED, least, variance_counts[1])):
                aggregates = partial(self._aggregates, weighting, *np.divmod(chosen, n_tiers))
                found = plain = aggregates(screen)
                if screen.whitening is not None:  # which lists carriers' relatives too
                    plain = aggregates(screen._replace(whitening=None))
                found = found.take(np.flatnonzero(np.diff(plain.starts) >= _FEWEST_AGGREGATED))
                parts.append(_shortlisted(found, screen, least_aggregate_z))
        annotated = np.empty(0, np.int64)
        if self.sampling:
            sampled, rows = self._sampled
            annotated = rows[own[sampled, _COUNT] >= _FEWEST_CARRIERS]
        strong, log_lrs = zip(*parts, strict=True)
        return Shortlist(
            Candidates.concatenate(strong), np.concatenate(log_lrs), variance_counts, annotated
        )

    def _variance_ratios(self, projection: Projection, whitening: Whitening) -> Floats:
        """Traits that share a projection come in turn, and share these."""
        if self._latest.get("projection") is not projection:
            ratios = variance_ratios(self.variants.carriers, projection, whitening)
            self._latest.update(projection=projection, ratios=ratios)
        return self._latest["ratios"]

    def _aggregates(
        self, weighting: int, chosen: Indexes, tiers: Indexes, screen: Screen
    ) -> Candidates:
        sets = self.weighted[weighting].take(chosen)
        sets = sets.where(
            (self.tiers[sets.members] <= tiers.repeat(sets.sizes)) & (sets.weights > 0)
        )
        genotypes, shifts = screen.genotypes(self.variants.take(sets.members), summed=True)
        own = sets._replace(members=np.arange(len(sets.members))).where(genotypes.mac > 0)
        members = sets.members[own.members]
        own, row_of = own.normalised(), no_rows(genotypes)
        matrix = gather(genotypes, own, own.starts, row_of)
        # Someone with several of the variants gets the mean of their shifts.
        mean_shifts = np.zeros((len(matrix.values), shifts.shape[1]))
        for scale in np.flatnonzero(shifts.any(axis=0)):
            shifted, sizes = (
                gather(genotypes._replace(values=values), own, own.starts, row_of).values
                for values in (
                    np.abs(genotypes.values) * shifts[:, scale],
                    np.abs(genotypes.values),
                )
            )
            mean_shifts[:, scale] = shifted / np.maximum(sizes, 1e-300)
        table, first = np.empty(len(chosen), CANDIDATE), members[own.starts[:-1]]
        table["set"], table["kind"], table["row"] = self.set_numbers[chosen], Kind.AGGREGATE, -1
        table["key"] = -1 - (table["set"] * len(self.weighted) + weighting) * _TIERS - tiers
        table["chrom"], table["position"] = (
            self.variants.chrom[first],
            self.variants.position[first],
        )
        people = matrix.people[matrix.rows].astype(np.int32)
        table["design_effect"] = screen.design_effects(matrix.starts, people, matrix.values)
        return Candidates(
            table,
            own.starts,
            members_of(self.variants, members),
            matrix.starts,
            people,
            matrix.values,
            np.ascontiguousarray(matrix.loadings.T[: len(chosen)]),
            mean_shifts,
        )


def as_candidates(variants: Variants, kind: Kind, finder: RowFinder, screen: Screen) -> Candidates:
    """Every one of these variants, each of which must have a carrier in the analysis."""
    genotypes, shifts = screen.genotypes(variants, summed=False)
    table, rows = np.empty(len(variants), CANDIDATE), np.arange(len(variants) + 1)
    table["key"], table["kind"], table["set"] = variants.index, kind, -1
    table["chrom"], table["position"] = variants.chrom, variants.position
    table["row"] = finder.rows(variants)
    table["design_effect"] = screen.design_effects(*genotypes[:3])
    return Candidates(
        table,
        rows,
        members_of(variants, rows[:-1]),
        genotypes.starts,
        genotypes.people,
        genotypes.values,
        genotypes.loadings,
        shifts,
    )


def _shortlisted(found: Candidates, screen: Screen, least_z: float) -> tuple[Candidates, Floats]:
    """Those that reach `least_z` on some scale, and their log likelihood ratios."""
    genotypes, rows = found.genotypes(screen.projection), np.arange(len(found))
    models = np.zeros(len(found), np.int64)
    log_lrs = [
        fit_effects(each, genotypes, np.ascontiguousarray(shifts), models, rows)[:, LOG_LR]
        for each, shifts in zip(screen.likelihoods, found.shifts.T, strict=True)
    ]
    best = np.max(log_lrs, axis=0) / found.table["design_effect"]
    rows = np.flatnonzero(best >= least_z**2 / 2)
    return found.take(rows), best[rows]


@kernel
def _variant_scores(carriers: CarrierLists, scores: Floats, variances: Floats) -> Floats:
    """By variant: the score, its variance and the number of carriers, among the people called."""
    total, total_squares, total_variance = scores.sum(), np.sum(scores**2), variances.sum()
    sums = np.empty((len(carriers.starts) - 1, 3))
    for variant in range(len(sums)):
        first, stop = np.uint64(carriers.starts[variant]), np.uint64(carriers.starts[variant + 1])
        is_long = stop - first > NEGLIGIBLE * total_variance
        score = variance = people = weight = lost = lost_squares = lost_variance = 0.0
        for entry in range(first, stop):
            copies, person = carriers.copies[entry], np.uint32(carriers.samples[entry])
            if copies > 0:
                score += copies * scores[person]
                variance += copies * copies * variances[person]
                people += (copies >= 0.5) & (variances[person] > 0)
                weight += copies * variances[person]
            elif is_long and np.isnan(copies):
                lost, lost_squares = lost + scores[person], lost_squares + scores[person] ** 2
                lost_variance += variances[person]
        if lost_variance:
            left = max(total_variance - lost_variance, 1e-9)
            score -= weight * (total - lost) / left
            spread = (total_squares - lost_squares) / left * total_variance / total_squares
            variance *= min(max(spread, 1e-3), 1.0)  # never raised, so that the screen is generous
        sums[variant, _SCORE], sums[variant, _VARIANCE] = score, variance
        sums[variant, _COUNT] = people
    return sums


@kernel
def _aggregate_scores(
    sets: VariantSets, tiers: NDArray[np.int8], n_tiers: int, sums: Floats
) -> Floats:
    """By set and tier of frequency: the burden's score, its variance and the number of variants.

    The variance leaves out shared carriers, which can only let more aggregates through.
    """
    totals, by_tier = np.zeros(((len(sets.starts) - 1) * n_tiers, 3)), np.empty((_TIERS, 3))
    for number in range(len(sets.starts) - 1):
        by_tier[:] = 0
        heaviest = 1e-150
        for k in range(sets.starts[number], sets.starts[number + 1]):
            variant, weight = np.uint64(sets.members[k]), sets.weights[k]
            own, heaviest = np.uint8(tiers[variant]), max(heaviest, weight)
            by_tier[own, _SCORE] += weight * sums[variant, _SCORE]
            by_tier[own, _VARIANCE] += weight**2 * sums[variant, _VARIANCE]
            by_tier[own, _COUNT] += (weight > 0) & (sums[variant, _COUNT] > 0)
        score = variance = count = 0.0
        for tier in range(n_tiers):
            score += by_tier[tier, _SCORE] / heaviest
            variance += by_tier[tier, _VARIANCE] / heaviest**2
            count += by_tier[tier, _COUNT]
            if by_tier[tier, _COUNT]:  # or it would repeat the tier before
                row = number * n_tiers + tier
                totals[row, _SCORE], totals[row, _VARIANCE] = score, variance
                totals[row, _COUNT] = count
    return totals


@kernel
def _promising(sums: Floats, fewest: int, least_z: float, variance_counts: Indexes) -> Indexes:
    """The rows with `fewest` carriers and |z| >= `least_z`. Counts all that have the carriers."""
    rows, n_rows = np.empty(len(sums) + 1, np.int64), 0
    bits = sums.view(np.int64)
    for row in range(len(sums)):
        counts = sums[row, _COUNT] >= fewest
        # A float's exponent and first bit are twice its logarithm, nearly enough.
        place = ((bits[row, _VARIANCE] + (1 << 50)) >> 51) - 2 * 1023 + 24
        variance_counts[min(max(place, 0), len(variance_counts) - 1)] += counts
        rows[n_rows] = row
        n_rows += counts & (sums[row, _SCORE] ** 2 >= least_z**2 * sums[row, _VARIANCE])
    return rows[:n_rows]
