"""`rarescan.load` and `rarescan.signals`: a finished run's results, in Python."""

from typing import TYPE_CHECKING

import pandas as pd

from rarescan.errors import InputError
from rarescan.io.runs.folder import RunFolder
from rarescan.io.runs.results import open_results
from rarescan.io.runs.signals import SIGNALS
from rarescan.io.storage.files import Run

if TYPE_CHECKING:
    import xarray


def load(run: Run) -> "xarray.Dataset":
    """The results that `scan`, `rescore` or `pinpoint` returned when it wrote this folder."""
    return open_results(RunFolder.at(run))


def signals(run: Run) -> pd.DataFrame:
    """The rows of signals.tsv: one for each variant of each signal. `run` may be its results."""
    results = load(run)
    if "signal_signal" not in results.variables:
        raise InputError(f"{results.attrs['run']} was not resolved into signals")
    return pd.DataFrame({name: results[f"signal_{name}"].to_numpy() for name in SIGNALS.names})
