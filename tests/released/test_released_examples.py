"""Programs that follow the released manual still run, whatever the manual says now."""

import re
from pathlib import Path

import pytest

import rarescan
from tests import test_manual
from tests.test_manual import files  # noqa: F401

EXAMPLES = Path(__file__).with_name("examples.md").read_text()
PAGES = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", EXAMPLES, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", PAGES)
def test_a_released_pages_python_examples_work(name, request, tmp_path, monkeypatch):
    page = tmp_path / f"{name}.md"
    page.write_text(PAGES[name])
    test_manual.test_a_pages_examples_work(page, request, tmp_path, monkeypatch)


def test_the_names_that_the_released_manual_gives_in_its_text_exist():
    assert issubclass(rarescan.InputError, Exception)
    assert issubclass(rarescan.FailedTraitWarning, Warning)
    assert all(map(callable, [rarescan.batch.plan, rarescan.batch.run, rarescan.batch.finish]))
    assert all(map(callable, [rarescan.demo, rarescan.report, rarescan.status]))
    figures = "manhattan", "qq", "histogram", "locus"
    assert all(callable(getattr(rarescan.plot, name)) for name in figures)
