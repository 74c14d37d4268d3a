"""`rarescan.load` and `rarescan.signals`: a finished run's results, in Python."""

from typing import TYPE_CHECKING

import pandas as pd

from rarescan.errors import InputError
from rarescan.io.runs.results import Results
from rarescan.io.runs.signals import SIGNALS
from rarescan.io.storage.files import Run

if TYPE_CHECKING:
    import xarray


def load(run: Run) -> "xarray.Dataset":
    """Open a finished run.

    Parameters
    ----------
    run
        Its folder.

    Returns
    -------
    The results that `scan`, `rescore` or `pinpoint` returned when it wrote the folder.

    Examples
    --------
    >>> rarescan.load("genes")["q"].dims
    ('trait', 'set', 'weights', 'test')
    """
    return Results.open(run).dataset()


def signals(run: Run) -> pd.DataFrame:
    """List a finished scan's signals.

    Parameters
    ----------
    run
        Its folder, or its results.

    Returns
    -------
    The rows of signals.tsv: one for each variant of each signal.

    Examples
    --------
    >>> rarescan.signals("genes")["trait"].unique().tolist()
    ['LDL', 'DISEASE']
    """
    tables = Results.open(run).all_tables()
    if "signal_signal" not in tables:
        raise InputError(f"{tables.attrs['run']} was not resolved into signals")
    return pd.DataFrame({name: tables[f"signal_{name}"].to_numpy() for name in SIGNALS.names})
