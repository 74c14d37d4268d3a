"""Each use of randomness has its own stream, so that changing one option changes one thing."""

from enum import IntEnum

import numpy as np

from rarescan.errors import InputError


class Stream(IntEnum):
    """The random streams of a cohort."""

    FAMILIES = 0
    RECENT_ANCESTRY = 1
    ANCESTRY = 2
    MUTATIONS = 3
    GENES = 4
    ANNOTATIONS = 5

    def random(self, seed: int, chrom: str, start: int = 0) -> np.random.Generator:
        return np.random.default_rng([seed, self, int(chrom), start])


class TraitStream(IntEnum):
    """The random streams of a trait."""

    GENES = 0
    VARIANTS = 1
    SHUFFLE = 2
    SINGLETONS = 3
    COMMON = 4
    SIGNS = 5
    NOISE = 6

    def random(self, seed: int, replicate: int) -> np.random.Generator:
        if seed < 0:
            raise InputError(f"the seed must be 0 or more, not {seed}")
        return np.random.default_rng([seed, replicate, self])
