"""Association tests. Each maps `SetScores` and a null model to an `Outcome`."""

from typing import NamedTuple

from rarescan.scanner.array_types import Floats


class Outcome(NamedTuple):
    """A test's results by set. NaN in `log_p` marks a set that could not be tested."""

    log_p: Floats
    details: dict[str, Floats]  # by the fields that the test's entry in the catalogue names
