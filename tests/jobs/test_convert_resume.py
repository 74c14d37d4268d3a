import pytest

import rarescan
from rarescan import InputError
from rarescan.io.genotypes import Genotypes, plan
from rarescan.io.storage import stream
from rarescan.jobs import convert as job


@pytest.fixture
def convert(study_folder, tmp_path, monkeypatch):
    """Converts in many small tasks."""
    monkeypatch.setitem(stream.PARTITION_BYTES, "plain", 2**17)
    monkeypatch.setattr(plan, "CHUNK_RECORDS", 50)
    monkeypatch.setattr(plan, "BLOCK_RECORDS", 100)

    def run(out="store", vcf=study_folder / "cohort.vcf", **options):
        return rarescan.convert(vcf, out=tmp_path / out, workers=1, **options)

    return run


def fail_once(monkeypatch, name, at):
    calls, original = [], getattr(job, name)

    def counted(*arguments):
        calls.append(arguments[-1])
        if len(calls) == at:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(job, name, counted)
    return calls


def files_of(store):
    return {p.relative_to(store): p.read_bytes() for p in store.rglob("*") if p.is_file()}


@pytest.mark.parametrize(("task", "step"), [("stage", "reading"), ("write_records", "writing")])
def test_an_interrupted_conversion_does_only_what_is_missing(
    convert, tmp_path, monkeypatch, task, step
):
    convert("whole")
    calls = fail_once(monkeypatch, task, 3)
    with pytest.raises(KeyboardInterrupt):
        convert()
    with pytest.raises(InputError, match="unfinished store"):
        Genotypes.open([tmp_path / "store"])
    stopped = rarescan.status(tmp_path / "store")
    assert (stopped.step, stopped.partitions - len(stopped.missing)) == (step, 2)
    assert not convert().was_finished
    assert len(calls) == stopped.partitions + 1
    assert files_of(tmp_path / "store") == files_of(tmp_path / "whole")


@pytest.mark.parametrize("harmed", ["carriers/staging/*/0.0", "carriers/*.lists", "*type/*.0.0"])
def test_what_was_harmed_in_the_meantime_is_written_again(convert, tmp_path, monkeypatch, harmed):
    convert("whole")
    fail_once(monkeypatch, "write_records", 1 if "staging" in harmed else 3)
    with pytest.raises(KeyboardInterrupt):
        convert()
    file = min((tmp_path / "store").glob(harmed))
    file.unlink() if "type" in harmed else file.write_bytes(file.read_bytes()[::-1])
    convert()
    assert files_of(tmp_path / "store") == files_of(tmp_path / "whole")


def test_a_finished_store_is_checked_and_left_alone(convert, tmp_path):
    convert()
    block = tmp_path / "store" / "carriers" / "0.lists"
    written, content = block.stat().st_mtime_ns, block.read_bytes()
    assert convert().was_finished
    assert block.stat().st_mtime_ns == written
    block.write_bytes(content[::-1])
    assert not convert().was_finished
    assert block.read_bytes() == content
    chunk = tmp_path / "store" / "call_genotype" / "0.0.0"  # which only other tools read
    chunk.write_bytes((content := chunk.read_bytes())[:-1])
    assert not convert().was_finished
    assert chunk.read_bytes() == content


def test_other_options_and_changed_files_are_refused(convert, study, tmp_path):
    vcf = study.write_vcf(tmp_path / "a.vcf")
    convert(vcf=vcf)
    with pytest.raises(InputError, match="other options, or its files have changed"):
        convert(vcf=vcf, genome_build="GRCh38")
    study.write_vcf(vcf, "2")
    with pytest.raises(InputError, match="other options, or its files have changed"):
        convert(vcf=vcf)
    assert convert(vcf=vcf, overwrite=True).chromosomes == ("2",)


def test_two_interrupted_conversions_are_never_mixed(convert, study, tmp_path, monkeypatch):
    convert("whole")
    for options in {}, {"vcf": study.write_vcf(tmp_path / "a.vcf", "10"), "overwrite": True}:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            fail_once(patch, "write_records", 2)
            convert(**options)
    convert(overwrite=True)
    assert files_of(tmp_path / "store") == files_of(tmp_path / "whole")


@pytest.mark.parametrize("task", ["stage", "plan_store", "write_records"])
def test_a_conversion_that_its_own_copy_overtakes_succeeds(convert, tmp_path, monkeypatch, task):
    convert("whole")
    original = getattr(job, task)

    def overtaken(*arguments, **options):
        monkeypatch.setattr(job, task, original)
        convert()
        return original(*arguments, **options)

    monkeypatch.setattr(job, task, overtaken)
    convert()
    assert files_of(tmp_path / "store") == files_of(tmp_path / "whole")
