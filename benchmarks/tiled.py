"""Stores too large to go through a VCF: one simulated stretch, repeated with its people rotated.

Each tile keeps the stretch's frequencies and LD, and is unlinked to the others. The dense calls,
which a scan never reads, are left empty.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pyarrow as pa

from rarescan.io.genotypes import arrays, layout, plan
from rarescan.io.genotypes.records import MASKS, SITES, Calls, Records
from rarescan.io.genotypes.sources.source import BATCH_CALLS, Source
from rarescan.io.genotypes.staging import StagingTask
from rarescan.jobs.convert import ConversionJob
from rarescan.jobs.execution import Executor
from rarescan.options.scan import ConversionOptions
from rarescan.options.simulation import CohortDesign
from rarescan.studies.simulation.population import mutated_trees, plan_pieces

Stretch = list[Records]


def simulate_stretch(design: CohortDesign, *, most_frequent: float = 1.0) -> Stretch:
    batches, rows, held = [], [], 0
    for piece in plan_pieces(design, "1"):
        for tree in mutated_trees(design, piece).trees(sample_lists=True):
            for site in tree.sites():
                node = site.mutations[0].node
                if tree.num_samples(node) <= most_frequent * 2 * design.people:
                    below = tree.preorder(node)
                    people = np.unique(below[below < 2 * design.people] // 2, return_counts=True)
                    rows.append((piece.start + int(site.position) + 1, *people))
                    held += len(people[0])
                if held > BATCH_CALLS:
                    batches, rows, held = [*batches, _records(rows)], [], 0
    return [*batches, _records(rows)] if rows else batches


def _records(rows: list[tuple]) -> Records:
    positions, people, copies = zip(*rows, strict=True)
    n, homozygous = len(rows), np.concatenate(copies) - 1
    sites = [["1"] * n, positions, ["."] * n, [["A", "G"]] * n, [None] * n, ["PASS"] * n]
    calls = Calls(
        np.array([len(each) for each in people]),
        np.concatenate(people).astype(np.int32),
        np.column_stack([homozygous, np.ones_like(homozygous)]).astype(np.int16),
        np.empty(0, np.uint16),
        np.zeros((n, len(MASKS)), np.int64),
    )
    return Records(pa.table(sites, schema=SITES), calls)


def tiled_store(design: CohortDesign, stretch: Stretch, tiles: int, out: Path) -> Path:
    reads = [partial(_tile, design, stretch, number) for number in range(tiles)]
    source = Source(path="tiles", sample_ids=design.sample_ids, fields=["GT"], partitions=[])
    tasks = [StagingTask(number, source.path, read, None) for number, read in enumerate(reads)]

    def write_empty(writer: arrays.ArrayWriter, number: int, _: object) -> None:
        (out / "call_genotype").mkdir(exist_ok=True)
        (out / "call_genotype" / f"{number}.0.0").touch()

    with (
        mock.patch.object(plan, "CHUNK_CALLS", 2**62),
        mock.patch.object(arrays.ArrayWriter, "_write_calls", write_empty),
    ):
        if not layout.is_finished(out):
            ConversionJob(out, [source], tasks, ConversionOptions(), "tiles").run(Executor(1))
    return out


def _tile(design: CohortDesign, stretch: Stretch, number: int) -> Iterator[Records]:
    step = int(np.random.default_rng(number).integers(design.people))
    for records in stretch:
        calls, positions = records.calls, records.positions + number * design.length
        samples, alleles = _rotate(calls.lengths, calls.samples, calls.alleles, step, design.people)
        sites = records.sites.set_column(1, "position", pa.array(positions))
        yield Records(sites, calls._replace(samples=samples, alleles=alleles))


@numba.njit
def _rotate(lengths, samples, alleles, step, people):
    moved, their_alleles, start = np.empty_like(samples), np.empty_like(alleles), 0
    for length in lengths:
        wraps = np.searchsorted(samples[start : start + length], people - step)
        for k in range(length):
            old = start + (wraps + k) % length
            moved[start + k] = (samples[old] + step) % people
            their_alleles[start + k, 0], their_alleles[start + k, 1] = alleles[old]
        start += length
    return moved, their_alleles
