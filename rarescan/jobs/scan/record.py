"""Parts of run.json, which must never name a sample."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import rarescan
from rarescan.io.phenotypes import Phenotypes
from rarescan.io.runs.folder import RunFolder
from rarescan.io.storage.files import names_a_file
from rarescan.io.storage.fingerprints import file_fingerprint
from rarescan.jobs.scan.cohort import Cohort
from rarescan.jobs.scan.null_models import NullModels
from rarescan.options.base import Options

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr")
# A quoted cell, or a covariate's category with or without spaces.
_CELLS = (r"(?<=')[^']+(?=')", r"(?<==)[^,']+", r"(?<==)[^\s,']+")


def versions() -> dict[str, str]:
    return {"rarescan": rarescan.__version__} | {
        name: import_module(name).__version__ for name in _LIBRARIES
    }


def scrubbed(sample_ids: Collection[str], text: str) -> str:
    """A column may hold IDs, as when families are named after their probands."""
    for pattern in _CELLS:
        text = re.sub(pattern, lambda cell: "<ID>" if cell[0] in sample_ids else cell[0], text)
    return text


def without_sample_ids(models: NullModels, sample_ids: Collection[str]) -> NullModels:
    scrub = partial(scrubbed, sample_ids)
    traits = {
        name: {
            key: list(map(scrub, value)) if isinstance(value, list) else value
            for key, value in record.items()
        }
        for name, record in models.traits.items()
    }
    return replace(
        models, traits=traits, failed={n: scrub(why) for n, why in models.failed.items()}
    )


def describe_inputs(run: RunFolder, cohort: Cohort, phenotypes: Phenotypes) -> dict[str, Any]:
    genotypes = cohort.genotypes
    # A store inside the run is named relative to it, so that the folder can be moved.
    own = {str(store): store.name for store in run.stores}
    stores = [own.get(path, path) for path in genotypes.paths]
    return {
        "genotypes": {
            "stores": stores,
            "fingerprints": genotypes.fingerprints,
            "sources": genotypes.sources,
            "conversion_options": genotypes.conversion_options,
            "conversion_counts": genotypes.conversion_counts,
        },
        "samples": {
            "genotyped": genotypes.n_samples,
            "cohort": len(cohort.samples),
            "dropped": phenotypes.dropped,
        },
    }


def file_fingerprints(settings: Options) -> dict[str, list[dict[str, Any]]]:
    files = {name: list(filter(names_a_file, paths)) for name, paths in settings.files().items()}
    return {name: list(map(file_fingerprint, paths)) for name, paths in files.items() if paths}
