"""Simulates traits on the user's genotypes, and keeps the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import rarescan
from rarescan.errors import InputError
from rarescan.io.runs.summaries import write_frames, write_record
from rarescan.io.storage.claim import staged_files
from rarescan.io.storage.files import PathOrUrl, locate
from rarescan.jobs.execution import open_executor
from rarescan.options import commands
from rarescan.options.scan import ScanSettings
from rarescan.options.simulation import BackgroundOptions, TraitDesign
from rarescan.studies.drawn_traits import DrawnTraits
from rarescan.studies.replicates import (
    opened_cohort,
    trait_name,
)
from rarescan.studies.simulation.background import Background

FILE_NAMES = ("phenotypes.tsv", "truth.tsv", "simulation.json")
MOST_VALUES = 200_000_000  # people times traits in one phenotype file

_RECORDED = ("genes", "annotations", "transcripts", "keep", "region", "max_maf", "allow_filters")


@dataclass(frozen=True)
class SimulatedTraits:
    phenotypes: pd.DataFrame  # IID, then T1, T2, ..., then the pedigree's ancestry, batch and PCs
    truth: pd.DataFrame  # a row per trait and causal variant


def simulate_traits(
    genotypes: PathOrUrl | Sequence[PathOrUrl], options: commands.Simulate, *, progress: bool
) -> SimulatedTraits:
    design, settings = options.only(TraitDesign), options.only(ScanSettings)
    replicates, seed, genes = options.replicates, options.seed, options.genes
    with (
        staged_files(locate(options.out), FILE_NAMES, overwrite=options.overwrite) as draft,
        open_executor(options, progress=progress) as executor,
        opened_cohort(genotypes, settings, draft, executor) as (cohort, _),
    ):
        if replicates > (most := MOST_VALUES // len(cohort.samples)):
            raise InputError(
                f"at most {most:,} traits of {len(cohort.samples):,} people are written at a time. "
                "For more, use several seeds, or rarescan study"
            )
        ids, shared = cohort.genotypes.sample_ids[cohort.samples], options.only(BackgroundOptions)
        background = None if shared.pedigree is None else Background.read(shared, ids)
        drawn = DrawnTraits.draw(cohort, design, genes, settings, replicates, seed, executor)
        names = [trait_name(number) for number in range(replicates)]
        values = {
            name: drawn.values(design, number, background) for number, name in enumerate(names)
        }
        phenotypes = pd.DataFrame({"IID": ids} | values)
        if background is not None:
            phenotypes = phenotypes.join(background.covariates)
        truth = drawn.describe()
        truth.insert(0, "trait", np.take(names, truth.pop("replicate")))
        write_frames(draft, {"phenotypes": phenotypes, "truth": truth})
        record = {
            "design": design.as_record() | (shared.as_record() if background else {}),
            "replicates": replicates,
            "seed": seed,
            "people": len(cohort.samples),
            "genotypes": cohort.genotypes.fingerprints,
            **{name: settings.as_record()[name] for name in _RECORDED},
        }
        write_record(draft / "simulation.json", record, version=rarescan.__version__)
    return SimulatedTraits(phenotypes, truth)
