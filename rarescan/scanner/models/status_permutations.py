"""Permutations of a binary trait, in which covariates keep their hold on each person's risk."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarescan.scanner.array_types import Floats
from rarescan.scanner.models.permutations import WIDTH, Singles
from rarescan.scanner.models.small_counts.cases import case_chance
from rarescan.scanner.numerics.lanes import SINGLES, exceeds, load, splat, store
from rarescan.scanner.numerics.streams import subkey, uniform


class StatusPermutations(NamedTuple):
    """Each carrier's status is drawn by their own risk, keeping the number of cases."""

    risks: Floats
    n_people: int
    n_cases: float

    def draw_for_all(self, table: Singles, uniforms: Singles, key: int, first: int) -> None:
        for column in range(WIDTH):
            for row in range(len(uniforms)):
                uniforms[row, column] = uniform(subkey(key, first + column), row) * (1 - 1e-7)

    def draw_for_set(self, table: Singles, uniforms: Singles, carriers: NDArray[np.int32]) -> None:
        risks, n_cases = self.risks[carriers], self.n_cases
        n_people = max(self.n_people, len(carriers))  # stand-ins may outnumber the cohort
        table[0] = 0
        for offset in range(0, WIDTH, SINGLES):
            cases_left, risk_left = splat(np.float32(n_cases)), n_cases
            for row in range(len(risks)):
                for_, against = case_chance(risks[row], n_people - row, risk_left)
                odds_for = cases_left * for_
                whole = odds_for + ((n_people - row) - cases_left) * against
                is_case = exceeds(odds_for, load(uniforms, row * WIDTH + offset) * whole)
                store(table, (2 * row + 1) * WIDTH + offset, is_case - risks[row])
                cases_left -= is_case
                risk_left -= risks[row]
                drawn = (n_cases - cases_left) - (n_cases - risk_left)
                store(table, (2 * row + 2) * WIDTH + offset, drawn)
