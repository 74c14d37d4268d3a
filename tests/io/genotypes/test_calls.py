"""What calls mean: alleles, ploidy, thresholds and dosages."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rarescan import InputError
from rarescan.io.genotypes import normalise
from tests.io.genotypes.files import (
    NAN,
    converted,
    copies_in,
    dense,
    read_all,
    record,
    write_bcf,
    write_vcf,
)

X_IN_38 = "##contig=<ID=chrX,length=156040895>"


@pytest.fixture(params=["vcf", "bcf"])
def file(request, tmp_path):
    def write(*records, **options):
        path = write_vcf(tmp_path / "a.vcf", records, **options)
        return write_bcf(path) if request.param == "bcf" else path

    return write


def assert_copies(actual, expected):
    assert_array_equal(actual, np.array(expected, np.float32))


def test_alleles_are_counted_from_calls_and_not_from_info(tmp_path):
    path = write_vcf(tmp_path / "a.vcf", ["1 5 . A C . . AC=900;AN=1000;AF=x GT 0/1 0/0"])
    variants, _ = read_all(converted(path))
    assert (variants.mac[0], variants.maf[0]) == (1, 0.25)


def test_multiallelic_records_are_split(file):
    path = file(record("1/2 0|2 ./. 3/3 0/0", alt="C,G,T"), record("0/0 " * 4 + "0/0", alt="."))
    assert_copies(copies_in(path), [[1, 0, NAN, 0, 0], [1, 1, NAN, 0, 0], [0, 0, NAN, 2, 0]])
    assert converted(path).conversion_counts["records_without_alt"] == 1


def test_hundreds_of_alleles(file):
    path = file(record("0/200 64/63 0/0", alt=",".join("C" * n for n in range(1, 201))))
    assert read_all(converted(path))[0].index.tolist() == [62, 63, 199]


def test_a_rare_ref_is_the_tested_allele(file):
    variants, _ = read_all(converted(file(record("1/1 0/1 1/1 ./."))))
    assert_copies(dense(variants, 4), [[0, 1, 0, NAN]])
    assert variants.alt_is_minor.tolist() == [False]


def test_haploid_calls_count_one_allele(file):
    path = file(record("1 0 0/0 0/1 .", chrom="X"), record("1 1 1 0 .", chrom="MT"))
    variants, _ = read_all(converted(path))
    assert_copies(dense(variants, 5), [[2, 0, 0, 1, NAN], [0, 0, 0, 1, NAN]])
    assert (variants.mac.tolist(), variants.maf.tolist()) == ([2, 1], [2 / 6, 1 / 4])


@pytest.mark.parametrize(
    ("chrom", "pos", "is_haploid"),
    [
        ("1", 5_000_000, False),
        ("chrX", 5_000_000, True),
        ("23", 5_000_000, True),
        ("chrX", 2_781_479, False),
        ("chrX", 2_781_480, True),
        ("chrX", 155_701_382, True),
        ("chrX", 155_701_383, False),
        ("Y", 100, True),
    ],
)
def test_a_half_call_is_haploid_only_where_people_can_be(file, chrom, pos, is_haploid):
    genotypes = converted(file(record("1/. ./0 0/1 0/0", chrom=chrom, pos=pos), header=[X_IN_38]))
    variants, _ = read_all(genotypes)
    copies = 1 if chrom == "Y" else 2
    assert_copies(dense(variants, 4), [[copies, 0, 1, 0] if is_haploid else [NAN, NAN, 1, 0]])
    assert variants.maf[0] == (2 / 6 if is_haploid else 1 / 4)
    counted = "half_calls_read_as_haploid" if is_haploid else "half_calls_set_missing"
    assert genotypes.conversion_counts[counted] == 2


def test_the_build_is_asked_for_only_if_it_matters(file):
    assert copies_in(file(record("1 0/0", chrom="X", pos=2_700_000))).tolist() == [[2, 0]]
    path = file(record("1/. 0/1 0/0", chrom="X", pos=2_700_000))
    with pytest.raises(InputError, match=r"X:2700000.*--genome-build"):
        converted(path)
    assert_copies(copies_in(path, genome_build="GRCh37"), [[2, 1, 0]])
    assert_copies(copies_in(path, genome_build="GRCh38"), [[NAN, 1, 0]])


def test_calls_below_a_threshold_become_missing(file):
    calls = "0/1:20:10 0/1:19:30 0/0:50:9 0/1:.:. 0/0 ./.:0:0"
    path = file(record(calls, format="GT:GQ:DP"), record("0/1 0/0 0/0 0/0 0/0 0/0", pos=200))
    assert_copies(copies_in(path, min_gq=20)[0], [1, NAN, 0, 1, 0, NAN])
    assert_copies(copies_in(path, min_dp=10)[0], [1, 1, NAN, 1, 0, NAN])
    both = converted(path, min_gq=20, min_dp=10)
    assert both.conversion_counts["calls_below_gq_or_dp"] == 2
    assert_copies(dense(read_all(both)[0], 6), [[1, NAN, NAN, 1, 0, NAN], [1, 0, 0, 0, 0, 0]])


@pytest.mark.parametrize("listed_share", [0, 1])
def test_dosages(file, monkeypatch, listed_share):
    monkeypatch.setattr(normalise, "LISTED_SHARE", listed_share)
    path = file(
        record("0/0:0.009 0/0:0.25 0/1:0 ./.:1.5 0/1:. ./.:.", pos=1, format="GT:DS"),
        record("1/1:1.991 1/1:1.75 0/1:2 ./.:0.5 0/1:. ./.:.", pos=2, format="GT:DS"),
        record("1e-2 0 0 0 2 .", pos=3, format="DS"),
        record("0/1 0/0 0/0 0/0 0/0 ./.", pos=4),
        record("0.5,1 0,0 0,0.125 0,0 0,0 .", pos=5, alt="C,G", format="DS"),
        record("1:0.75 1:1 0:0.5 1/1:2 0/1:1.25 .:.", chrom="X", pos=5_000_000, format="GT:DS"),
    )
    genotypes = converted(path, dosage="DS")
    variants, _ = read_all(genotypes)
    expected = [
        [0, 0.25, 0, 1.5, 1, NAN],
        [0, 0.25, 0, 1.5, 1, NAN],
        [0.01, 0, 0, 0, 2, NAN],
        [1, 0, 0, 0, 0, NAN],
        [0.5, 0, 0, 0, 0, NAN],
        [1, 0, 0.125, 0, 0, NAN],
        [0.5, 0, 1, 0, 0.75, NAN],
    ]
    assert_copies(dense(variants, 6), expected)
    assert (variants.maf[0], variants.maf[-1]) == (2.75 / 10, 1.5 / 7)
    assert_copies(dense(read_all(genotypes, samples=[3, 4])[0], 2)[0], [0.5, 1])
    assert copies_in(path, dosage="DS", dosage_tolerance=0)[:2, 0] == pytest.approx(0.009)


def test_dosages_follow_their_samples_into_another_order(tmp_path):
    def write(name, calls, samples, chrom):
        records = [record(calls, chrom=chrom, alt="C,G", format="DS")]
        return write_vcf(tmp_path / name, records, samples=list(samples))

    first = write("a.vcf", "0.1,0.2 0.3,0.4 0,0.5", "pqr", "1")
    second = write("b.vcf", "0,0.5 0.1,0.2 0.3,0.4", "rpq", "2")
    copies = dense(read_all(converted(first, second, dosage="DS"))[0], 3)
    assert_copies(copies, [[0.1, 0.3, 0], [0.2, 0.4, 0.5]] * 2)


@pytest.mark.parametrize("call", ["0/1:2.5", "0/0:-1", "1:1.5", "0/1:90"])
def test_an_impossible_dosage_is_refused(file, call):
    with pytest.raises(InputError, match="1:100 has a DS value that is not between"):
        converted(file(record(f"{call} 0/0:0", format="GT:DS")), dosage="DS")


def test_an_absent_field_is_an_error_that_lists_those_present(file):
    fields = {"GT": "1,Type=String", "AD": "R,Type=Integer"}
    path = file(record("0/1:3,4 0/0:5,0", format="GT:AD"), fields=fields)
    for options, name in (({"dosage": "DS"}, "DS"), ({"min_gq": 20}, "GQ")):
        with pytest.raises(InputError, match=f"no {name} values. Fields present: GT, AD"):
            converted(path, **options)
    with pytest.raises(InputError, match="must have 1 AD value"):
        converted(path, dosage="AD")
    with pytest.raises(InputError, match=r"no DS values.*GT"):
        converted(file(record("0/1 0/0")), dosage="DS")


@pytest.mark.parametrize("declared", [{}, {"GT": "1,Type=String"}])
def test_a_file_with_only_dosages_names_the_option(file, declared):
    path = file(record("0.1 0", format="DS"), fields={**declared, "DS": "1,Type=Float"})
    with pytest.raises(InputError, match=r"no GT.*DS.*--dosage"):
        converted(path)


def test_a_broken_field_that_is_not_used_does_no_harm(tmp_path):
    records = [record("0/1:3.5:x:30 0/0:1e9:,:5", format="GT:DP:XX:GQ", alt="C")]
    records.append(record("3.5:0/1:+30 y:0/0:+5", format="DP:GT:GQ", pos=200))
    path = write_vcf(tmp_path / "a.vcf", records)
    assert copies_in(path).tolist() == [[1, 0], [1, 0]]
    assert_copies(copies_in(path, min_gq=10), [[1, NAN], [1, NAN]])


@pytest.mark.parametrize(
    ("calls", "message"),
    [("0/2 0/0", "out of range"), ("0/0 0/1/1", "more than two alleles")],
)
def test_impossible_calls_are_refused_with_the_record_named(file, calls, message):
    with pytest.raises(InputError, match=rf"a\.[bv]cf: .*200.*{message}"):
        converted(file(record("0/0 0/1"), record(calls, pos=200)))


@pytest.mark.parametrize(
    "options",
    [{"min_gq": -1}, {"dosage": "GT"}, {"dosage_tolerance": 0.5}, {"genome_build": "hg17"}],
)
def test_senseless_options_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        converted(tmp_path / "a.vcf", **options)
