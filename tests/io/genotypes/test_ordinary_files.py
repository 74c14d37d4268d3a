"""Failed calls, and files that are unusual but right."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rarescan
from rarescan import InputError
from rarescan.io.genotypes import Genotypes
from tests.io.genotypes.files import (
    FIELDS,
    NAN,
    converted,
    copies_in,
    read_all,
    record,
    write_bcf,
    write_vcf,
)
from tests.io.genotypes.test_formats import tiny, write_plink, write_vcz

CALLS = [[0, 1], [0, 1], [0, 0], [0, 1], [0, 0], [-1, -1]]
FT = ["PASS", "low_VQSLOD;low_depth", "q10", ".", "PASS", "q10"]
GQ = [50, 5, 50, 50, 5, 50]


def with_ft(kind, folder):
    if kind == "zarr":
        cohort = tiny(["1"], [100], [CALLS], [False] * 6)
        return write_vcz(cohort, folder / "a.vcz", call_FT=[FT], call_GQ=[GQ])
    calls = [f"{a}/{b}:{ft}:{gq}" for (a, b), ft, gq in zip(CALLS, FT, GQ, strict=True)]
    line = record(" ".join(calls).replace("-1", "."), format="GT:FT:GQ")
    path = write_vcf(folder / "a.vcf", [line])
    return write_bcf(path) if kind == "bcf" else path


@pytest.mark.parametrize("kind", ["vcf", "bcf", "zarr"])
def test_a_call_that_fails_ft_is_missing_and_counted(tmp_path, kind):
    path = with_ft(kind, tmp_path)
    assert_array_equal(copies_in(path), [[1, NAN, NAN, 1, 0, NAN]])
    assert_array_equal(copies_in(path, keep_failed_calls=True), [[1, 1, 0, 1, 0, NAN]])
    assert converted(path).conversion_counts["calls_failing_ft"] == 2
    counts = converted(path, min_gq=20).conversion_counts
    assert (counts["calls_failing_ft"], counts["calls_below_gq_or_dp"]) == (2, 1)


def test_a_failed_call_loses_its_dosage(tmp_path):
    path = write_vcf(tmp_path / "a.vcf", [record("0/1:q10:0.9 0/0:.:0.25", format="GT:FT:DS")])
    assert_array_equal(copies_in(path, dosage="DS"), [[NAN, 0.25]])


def test_a_number_named_ft_is_no_filter(tmp_path):
    records, fields = [record("0/1:3 0/0:0", format="GT:FT")], FIELDS | {"FT": "1,Type=Integer"}
    path = write_vcf(tmp_path / "a.vcf", records, fields=fields)
    assert copies_in(path).tolist() == copies_in(write_bcf(path)).tolist() == [[1, 0]]


def test_a_store_from_before_ft_opens_but_is_not_up_to_date(tmp_path):
    path, store = with_ft("vcf", tmp_path), tmp_path / "store"
    rarescan.convert(path, out=store, workers=1)
    file = store / "carriers" / "manifest.json"
    manifest = json.loads(file.read_text()) | {"recipe": "earlier"}
    del manifest["options"]["keep_failed_calls"], manifest["autosomes"]
    file.write_text(json.dumps(manifest))
    assert Genotypes.open([store]).conversion_options[0]["keep_failed_calls"]
    with pytest.raises(InputError, match=r"earlier version.*FORMAT/FT.*--overwrite"):
        rarescan.convert(path, out=store, workers=1)
    (tmp_path / "p.tsv").write_text("IID\tY\ns0\t1.5\n")
    with pytest.raises(InputError, match=r"earlier version.*FORMAT/FT.*--keep-failed-calls"):
        rarescan.scan(store, pheno=tmp_path / "p.tsv", traits=["Y"], out=tmp_path / "run")


@pytest.mark.parametrize("kind", ["vcf", "undeclared", "bcf", "bed"])
def test_a_file_without_records_is_skipped_and_counted(tmp_path, kind):
    full = write_vcf(tmp_path / "a.vcf", [record("0/1 0/0 0/0")])
    fields = {} if kind == "undeclared" else FIELDS
    empty = write_vcf(tmp_path / "b.vcf", [], samples=["s0", "s1", "s2"], fields=fields)
    if kind == "bcf":
        empty = write_bcf(empty)
    elif kind == "bed":
        empty = write_plink(tiny(["2"], [5], [[[0, 0]] * 3]), tmp_path / "c", ".bed")
        empty.write_bytes(empty.read_bytes()[:3])
        empty.with_suffix(".bim").write_text("")
    counts = converted(empty, full).conversion_counts
    assert (counts["files_without_records"], counts["records"]) == (1, 1)
    with pytest.raises(InputError, match="has no records"):
        converted(empty)


def test_a_record_without_alt_is_skipped_whatever_its_calls(tmp_path):
    path = write_vcf(tmp_path / "a.vcf", [record("0/1 1/1", alt="."), record("0/0 0/1", pos=200)])
    for genotypes in converted(path), converted(write_bcf(path)):
        assert genotypes.conversion_counts["records_without_alt"] == 1
        assert not genotypes.conversion_counts.get("half_calls_set_missing")
        assert read_all(genotypes)[0].position.tolist() == [200]


@pytest.mark.parametrize("fields", ["", ":30", ":+30"])  # cyvcf2 reads the last
def test_the_first_allele_may_have_a_phase_mark(tmp_path, fields):
    calls = " ".join(call + fields for call in ["|0|1", "/0/0", "|1", "/./.", "|0|0", "0/0"])
    path = write_vcf(tmp_path / "a.vcf", [record(calls, format="GT:GQ" if fields else "GT")])
    for options in {}, {"min_gq": 10}:
        assert_array_equal(copies_in(path, **options), np.array([[1, 0, 1, NAN, 0, 0]]))


def test_a_first_record_without_tabs_is_refused_before_the_rest_is_read(tmp_path, small_parts):
    lines = f"{record('0/1 0/0')}\n".encode() * 1000
    path = write_vcf(tmp_path / "a.vcf", [], samples=["p", "q"])
    path.write_bytes(path.read_bytes() + b"\n" + lines)
    with pytest.raises(InputError, match=r"a\.vcf: the first record, 1:100, has no tabs"):
        converted(path)
