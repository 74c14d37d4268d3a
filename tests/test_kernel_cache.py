"""An upgrade leaves Numba's cache behind, and must not leave old machine code in use."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rarescan

CALLER = """
from rarescan.scanner.jit import kernel
{imports}

@kernel
def outer():
    return {call}
"""
CALLED = """
from rarescan.scanner.jit import kernel
from rarescan.scanner.constants import ANSWER

@kernel
def inner():
    return ANSWER
"""


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from rarescan.scanner.called import inner", "inner()"),
        ("from rarescan.scanner import (\n    called,\n)", "called.inner()"),
    ],
)
def test_a_kernel_follows_changes_in_what_it_calls(tmp_path, monkeypatch, imports, call):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, package = Path(rarescan.__file__).parent, tmp_path / "rarescan"
    (package / "scanner").mkdir(parents=True)
    for name in "__init__.py", "build.py", "errors.py", "scanner/__init__.py", "scanner/jit.py":
        shutil.copy(source / name, package / name)
    (package / "scanner/caller.py").write_text(CALLER.format(imports=imports, call=call))
    (package / "scanner/called.py").write_text(CALLED)

    def answer_and_cache_hits(answer):
        (package / "scanner/constants.py").write_text(f"ANSWER = {answer}\n")
        code = "from rarescan.scanner.caller import outer as f; print(f(), len(f.stats.cache_hits))"
        return subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, text=True
        ).split()

    assert answer_and_cache_hits(1) == ["1", "0"]
    assert answer_and_cache_hits(1) == ["1", "1"]
    assert answer_and_cache_hits(22) == ["22", "0"]
