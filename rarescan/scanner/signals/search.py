"""The search for one trait's signals, over passes that each bring a shortlist of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rarescan.scanner.annotation.table import RowFinder
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.scanner.models.likelihood.effects import LOG_LR
from rarescan.scanner.models.likelihood.fit import ConditionalFit
from rarescan.scanner.priors import Enrichment, Predictors
from rarescan.scanner.signals.candidates import Candidates, Kind
from rarescan.scanner.signals.priors import Census, SignalPrior, SignalPriors
from rarescan.scanner.signals.screening import (
    MOST_ENTRIES,
    Screen,
    Shortlist,
    TraitModel,
    as_candidates,
)
from rarescan.scanner.signals.stepwise import SingleEffect, Stepwise
from rarescan.scanner.variants import Variants

_LEAST_Z = 3.0, 3.3  # of variants, and of aggregates
_MOST_BY_CHANCE = 40_000, 2_000  # shortlisted for a null trait; a large scan raises z instead
_COUNTED_ANNOTATIONS = 50_000
_WORTH_A_PASS = 40.0  # log likelihood ratio of new signals, which may have hidden others
_NEW_SHARE = 0.3  # of all signals' ratio, below which new ones are not worth a pass either
_LOCUS = 100_000  # bases, within which a lead may move and still have the same common variants
_MOST_ROUNDS = 8
_RANKS_MUST_WIN_BY = 3.0  # log odds


@dataclass(frozen=True)
class SearchSettings:
    """What the traits of a scan share."""

    n_variants: int
    n_aggregates: int
    n_annotated: int
    columns: dict[str, Floats]  # the prior's predictors, by annotation row

    @property
    def least_z(self) -> tuple[float, float]:
        """The |z| that a variant and an aggregate need for the shortlist."""
        counts = np.maximum([self.n_variants, self.n_aggregates], _MOST_BY_CHANCE)
        of_variants, of_aggregates = np.maximum(_LEAST_Z, -ndtri(_MOST_BY_CHANCE / counts / 2))
        return float(of_variants), float(of_aggregates)

    @property
    def sampling(self) -> int:
        """One annotated variant in this many is counted for the prior; 0 without --prior."""
        return -(-self.n_annotated // _COUNTED_ANNOTATIONS) if self.columns else 0

    def values(self, rows: Indexes) -> Floats:
        values = np.array([column[rows] for column in self.columns.values()])
        return values.reshape(len(self.columns), len(rows)).T


class Search:
    """Call `begin` with the shortlist of the first `screen`, then `extend` while `needs_a_pass`."""

    stepwise: Stepwise
    predictors: Predictors

    def __init__(self, trait: TraitModel, settings: SearchSettings) -> None:
        self.trait, self.settings = trait, settings
        self.dropped_candidates = 0
        self._null_fits = trait.fits()
        self._is_begun = False
        self._screened_with: set[int] = set()  # the leads at the last pass
        self._common_given: set[int] = set()
        self._loci: set[tuple[int, int]] = set()

    def screen(self) -> Screen:
        if not self._is_begun:
            return Screen.of(self.trait, self._null_fits, self.settings.least_z)
        self._screened_with = set(self.leads["key"].tolist())
        return Screen.of(self.trait, [self.stepwise.fit], self.settings.least_z)

    def begin(self, shortlist: Shortlist) -> None:
        """Sweep once on each scale (trait units, ranks), and go on with the better supported."""
        self._is_begun, self.dropped_candidates = True, shortlist.dropped
        pool, priors = shortlist.candidates, self._initial_priors(shortlist)
        tries = [
            self._stepwise(fit.copy(), pool.on_scale(scale), priors)
            for scale, fit in enumerate(self._null_fits)
        ]
        for each in tries:
            each.start()
            each.sweep()
        best = int(tries[-1].evidence > tries[0].evidence + _RANKS_MUST_WIN_BY)
        self.stepwise, self._null_fits = tries[best], [self._null_fits[best]]
        self._advance()

    def extend(self, shortlist: Shortlist) -> None:
        """Take in the candidates of a further pass over the rare variants."""
        self.dropped_candidates += shortlist.dropped
        self._add(shortlist.candidates)
        self.stepwise.improve()
        self._advance()

    def extend_with_common(self, variants: Variants, finder: RowFinder) -> None:
        screen = Screen.of(self.trait, [self.stepwise.fit], self.settings.least_z)
        found = as_candidates(variants, Kind.COMMON, finder, screen)
        leads, common = set(self.leads["key"].tolist()), set(self._common_leads)
        self._add(found)
        # Several rare signals may be proxies of one common variant, which no single swap undoes.
        old = self.stepwise
        self.stepwise = self._stepwise(self._null_fits[0].copy(), old.pool, old.priors)
        self.stepwise.start()
        if common.issuperset(self._common_leads):
            self.stepwise = old
        self.stepwise.sweep()
        if leads != set(self.leads["key"].tolist()) or self.stepwise is not old:
            self._advance()

    def _add(self, found: Candidates) -> None:
        old = self.stepwise
        both = Candidates.concatenate(
            [old.pool.take(self._worth_keeping(len(found.people))), found]
        )
        pool = both.take(np.unique(both.table["key"], return_index=True)[1])
        self.stepwise = self._stepwise(old.fit, pool, old.priors, old.signals)

    @property
    def leads(self) -> NDArray:
        """Their rows of the candidates' table."""
        rows = np.array([self.stepwise.rows_of(each)[0] for each in self.stepwise.signals], int)
        return self.stepwise.pool.table[rows]

    @property
    def needs_a_pass(self) -> bool:
        """Whether signals found since the last pass are strong enough to have masked others."""
        known = self._screened_with
        log_lrs = np.array([each.fits[0, LOG_LR] for each in self.stepwise.signals])
        new = log_lrs[
            [known.isdisjoint(each.keys.tolist()) for each in self.stepwise.signals]
        ].sum()
        return bool(new > max(_WORTH_A_PASS, _NEW_SHARE * log_lrs.sum())) or (
            not known.issuperset(self._common_leads)
        )

    def settle(self) -> None:
        for _ in range(_MOST_ROUNDS):
            if not self.stepwise.improve():
                return

    def unvisited_leads(self) -> NDArray:
        """The leads near which common variants are yet to be scored, given the common signals."""
        leads, common = self.leads, self._common_leads
        if set(common) != self._common_given:
            self._common_given, self._loci = set(common), set()
        loci = [
            (chrom, position // _LOCUS) for chrom, position in leads[["chrom", "position"]].tolist()
        ]
        new = np.array([locus not in self._loci for locus in loci], bool)
        self._loci.update(loci)
        return leads[new]

    def common_scores(self) -> Floats:
        """Screening scores given only the common signals, as rare ones may be proxies."""
        fit = self.stepwise.fit.copy()
        for signal, kind in zip(self.stepwise.signals, self.leads["kind"], strict=True):
            if kind != Kind.COMMON:
                self.stepwise.shift(fit, int(self.stepwise.rows_of(signal)[0]), -signal.effect)
        return self.trait.screening_scores(fit)

    @property
    def enrichments(self) -> list[Enrichment]:
        return self.predictors.enrichments(self.stepwise.priors.variants.inclusion)

    @property
    def _common_leads(self) -> list[int]:
        leads = self.leads
        return leads["key"][leads["kind"] == Kind.COMMON].tolist()

    def _advance(self) -> None:
        """Iterate to convergence, or only once if another pass is to come."""
        if self.needs_a_pass:
            self.stepwise.improve()
        else:
            self.settle()

    def _stepwise(
        self,
        fit: ConditionalFit,
        pool: Candidates,
        priors: SignalPriors,
        signals: Sequence[SingleEffect] = (),
    ) -> Stepwise:
        design = self.predictors.design(self.settings.values(pool.table["row"]))
        models = self.trait.model_of(pool.table["chrom"])
        return Stepwise(fit, pool, design, models, priors, list(signals))

    def _initial_priors(self, shortlist: Shortlist) -> SignalPriors:
        settings, rows = self.settings, shortlist.annotated
        of_variants, of_aggregates = shortlist.variance_counts
        counts = np.full(len(rows), float(settings.sampling))
        if (unannotated := of_variants.sum() - counts.sum()) > 0 or not len(rows):
            rows, counts = np.append(rows, -1), np.append(counts, unannotated)
        values = settings.values(rows)
        self.predictors = Predictors.of(values, list(settings.columns))
        # Variants with nearly the same predictors share a row, which keeps the learning quick.
        cells = np.round(16 * self.predictors.design(values)) / 16
        design, cell = np.unique(cells, axis=0, return_inverse=True)
        (least_z, least_aggregate_z), model = settings.least_z, self.trait.first
        variants = Census(
            design, np.bincount(cell, counts).astype(float), of_variants, least_z, model
        )
        n_aggregates = of_aggregates.sum(keepdims=True) * 1.0
        aggregates = Census(np.ones((1, 1)), n_aggregates, of_aggregates, least_aggregate_z, model)
        return SignalPriors(SignalPrior.initial(variants), SignalPrior.initial(aggregates))

    def _worth_keeping(self, arriving: int) -> Indexes:
        """The signals' rows, and the likeliest others that leave room for `arriving` entries."""
        old = self.stepwise
        worth = old.log_odds.copy()
        for signal in old.signals:
            worth[old.rows_of(signal)] = np.inf
        order = np.argsort(-worth, kind="stable")
        fits = np.cumsum(np.diff(old.pool.starts)[order]) <= MOST_ENTRIES - arriving
        kept = order[fits | np.isposinf(worth[order])]
        self.dropped_candidates += len(order) - len(kept)
        return kept
