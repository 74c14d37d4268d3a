"""The command line: options in, one call of the Python API, a summary out.

Nothing here imports a numerical library before a command runs, so that `--help` is instant.
"""

from rarescan.cli.commands import main

__all__ = ["main"]
