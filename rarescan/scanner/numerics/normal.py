"""The standard normal tail on the log scale, for kernels, which cannot cache calls into SciPy."""

import math

from rarescan.scanner.jit import kernel

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@kernel
def log_normal_tail(z: float) -> float:
    """log P(Z > z)."""
    if z < 35:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    return -z * z / 2 - LOG_ROOT_TWO_PI - math.log(z + 1 / (z + 2 / (z + 3 / z)))
