"""What the processes of `validation.faults` would otherwise each take seconds to load."""

import gc

import distributed  # noqa: F401
import numba.core.registry
import s3fs  # noqa: F401

import rarescan.cli
import rarescan.jobs.batch
import rarescan.jobs.convert
import rarescan.jobs.scan  # noqa: F401

numba.core.registry.cpu_target.target_context.refresh()
gc.freeze()
