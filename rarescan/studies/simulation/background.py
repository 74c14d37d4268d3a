"""The part of a trait that people share through descent, a household, an ancestry or a batch."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.tables import Table, open_table
from rarescan.io.tables.table import MISSING
from rarescan.options.simulation import BackgroundOptions
from rarescan.scanner.array_types import Floats, Indexes
from rarescan.studies.simulation.pedigree import NOBODY, Pedigree

_COVARIATE = re.compile(r"ANCESTRY|BATCH|PC\d+")


@dataclass(frozen=True)
class Background:
    """The samples' places in a pedigree, and the shares of variance that follow from them."""

    options: BackgroundOptions
    pedigree: Pedigree
    rows: Indexes  # each sample's, in the pedigree
    groups: dict[str, Indexes]  # each sample's group, for the columns that have a share
    covariates: pd.DataFrame  # a row per sample

    @classmethod
    def read(cls, options: BackgroundOptions, sample_ids: NDArray) -> "Background":
        """From `options.pedigree`, which must list every sample and every parent."""
        table = open_table(options.pedigree, header_has=["IID"]).read()
        source, ids = table.columns.source, pd.Index(table.text("IID").to_pandas())
        table.refuse(ids.duplicated(), "IID", "is listed twice")

        def members_in(column: str) -> Indexes:
            names = table.text(column, missing=("0", *MISSING)).to_pandas()
            rows = ids.get_indexer(names)
            table.refuse((rows == NOBODY) & names.notna().to_numpy(), column, "has no row")
            return rows

        twin = members_in("TWIN") if table.columns.find("TWIN") else np.full(len(ids), NOBODY)
        pedigree = Pedigree(np.column_stack([members_in("PAT"), members_in("MAT")]), twin)
        try:
            _ = pedigree.depth
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        rows = ids.get_indexer(pd.Index(sample_ids))
        if rows.min() == NOBODY:
            raise InputError(f"{source} has no row for the sample {sample_ids[rows.argmin()]}")
        samples = table.take(rows)
        groups = {
            column: _groups(samples, column)
            for column, share in options.group_shares.items()
            if share
        }
        copied = filter(_COVARIATE.fullmatch, table.columns.names)
        covariates = {
            name: samples.numbers(name) if name.startswith("PC") else samples.text(name).to_pandas()
            for name in copied
        }
        return cls(options, pedigree, rows, groups, pd.DataFrame(covariates))

    def mixed_into(self, noise: Floats, rng: np.random.Generator) -> Floats:
        """Replace the shared parts of standard normal `noise`, which keeps a variance of 1."""
        options = self.options
        values = np.sqrt(max(0, 1 - options.shared_variance)) * noise
        values += np.sqrt(options.heritability) * self.pedigree.breeding_values(rng)[self.rows]
        for column, group in self.groups.items():
            effects = rng.normal(size=group.max() + 1)[group]
            # With two or three groups, the drawn effects' variance is far from 1.
            standardised = (effects - effects.mean()) / effects.std()
            values += np.sqrt(options.group_shares[column]) * standardised
        return values


def _groups(samples: Table, column: str) -> Indexes:
    """Each sample's value in a column, as a number from 0."""
    groups, names = pd.factorize(samples.text(column, missing=MISSING).to_pandas())
    samples.refuse(groups < 0, column, "is missing, and every sample needs a value")
    if len(names) == 1:
        raise InputError(f"{samples.columns.source}: every sample has the same {column}")
    return groups
