"""The cost of finding relatives in a biobank, on synthetic carrier lists.

python -m benchmarks.kinship [PEOPLE]

The two cases are the most that the screen takes: 400 variants a person of up to 20 copies, as in a
genome, and 80 of up to the highest limit, as in an exome. They lie at 1,100 loci, and their counts
fall off as in a population of constant size. A tenth of the people are in related pairs. One task
of each step is timed and scaled to all. No store is read.
"""

import resource
import sys
import time

import numpy as np

from rarescan.scanner.kinship import estimate, screen
from rarescan.scanner.kinship.loci import Loci
from rarescan.scanner.ragged import starts_of
from rarescan.scanner.variants import CarrierLists, Variants

_TASK, _PARTS = 16_384, 120
_CALLS_MEASURED = 10_000  # a person: about 4,000 at common variants, and those at rare ones


def carriers_of(part: int, n_people: int, a_person: int, most: int) -> screen.Carriers:
    sizes, rng = np.arange(2, most + 1), np.random.default_rng(part)
    n_variants = int(a_person * n_people / _PARTS * (1 / sizes).sum() / len(sizes))
    counts = rng.choice(sizes, n_variants, p=1 / sizes / (1 / sizes).sum()).astype(np.int32)
    people = rng.integers(0, n_people, counts.sum(), np.int32)
    heirs = np.flatnonzero((people[:-1] < n_people // 10) & (rng.random(len(people) - 1) < 1 / 3))
    people[heirs + 1] = people[heirs] ^ 1
    places = np.sort(rng.integers(0, 23_000_000, n_variants)) + 23_000_000 * part
    return screen.Carriers(places, counts, people)


def time_case(n_people: int, a_person: int, most: int) -> None:
    parts = [carriers_of(part, n_people, a_person, most) for part in range(_PARTS)]
    carriers, part = screen.Carriers.concatenate(parts), parts[0]
    del parts
    ends, people = Loci.of(carriers.places).ends, range(min(_TASK, n_people))
    screen.screen(carriers, ends, n_people, range(1))  # loads the kernels
    start = time.process_time()
    screened = screen.screen(carriers, ends, n_people, people)
    screening = (time.process_time() - start) * n_people / len(people)
    print(f"{len(screen.candidates([screened], n_people)):,} pairs among {len(people):,} people")

    partners = estimate.Partners(np.arange(n_people // 6 * 2).reshape(-1, 2), n_people)
    lists = CarrierLists(starts_of(part.counts), part.people, np.ones(len(part.people), np.float32))
    variants, counts = Variants(*[part.places] * 6, lists), partners.no_counts()  # type: ignore
    partners.count(variants, counts)
    start = time.process_time()
    partners.count(variants, counts)
    measuring = (time.process_time() - start) * _CALLS_MEASURED * n_people / len(part.people)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"CPU seconds: {screening:.0f} to screen, {measuring:.0f} to measure. Peak {peak:.1f} GB")


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
    time_case(size, 80, screen.most_copies(size))
    time_case(size, 400, 20)
