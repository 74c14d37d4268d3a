"""Each tool's words, cut-offs and spellings of alleles mean what its makers say."""

import pytest

from rarescan import InputError
from tests.io.annotations.test_annotation_sources import csq_header, vcf


def consequences(cohort, content, gene=None):
    plan = cohort.plan(content, genes=gene is not None, masks=["all+lof"])
    return plan.describe(cohort.rows(plan, gene))["consequence"]


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("Consequence PHRED", "SPLICE_SITE 9", "splice_region_variant"),
        ("Consequence ConsDetail", "SPLICE_SITE splice,intron", "splice_region_variant"),
        ("Consequence ConsDetail", "INTRONIC splice_donor,intron", "splice_donor_region_variant"),
        ("Consequence ConsDetail", "CANONICAL_SPLICE splice_donor", "splice_site_variant"),
        ("Consequence ConsDetail", "FRAME_SHIFT protein_altering", "protein_altering_variant"),
        ("Consequence ConsDetail", "NON_SYNONYMOUS start_lost", "start_lost"),
        ("Annotation Annotation_Impact", "initiator_codon_variant LOW", "coding_sequence_variant"),
        ("Annotation Annotation_Impact", "feature_ablation HIGH", "transcript_ablation"),
        ("aaref aaalt aapos", "M V 1;40", "start_lost"),
        ("aaref aaalt aapos", "M V 11", "missense_variant"),
        ("Func_refGene ExonicFunc_refGene", "exonic stopgain", "stop_gained"),
        ("Func.refGene ExonicFunc.refGene", "ncRNA_splicing .", "non_coding_transcript_variant"),
    ],
)
def test_words(cohort, columns, cells, expected):
    content = f"id {columns}\nrs4 {cells}\n".replace(" ", "¦")
    assert consequences(cohort, content)[5] == expected


@pytest.mark.parametrize(
    ("columns", "cells", "weight"),
    [
        ("Polyphen2_HVAR_score Polyphen2_HVAR_pred", "0.5 B", 0.25),
        ("Polyphen2_HVAR_score", "0.446", 0.25),
        ("Polyphen2_HVAR_score", "0.909", 0.85),
        ("Polyphen2_HDIV_score", "0.452", 0.25),
        ("Polyphen2_HDIV_score", "0.956", 0.75),
        ("PolyPhenVal", "0.3", 0.25),
        ("PolyPhen", "0.3", 0.75),
    ],
)
def test_polyphen_classes(cohort, columns, cells, weight):
    weights = cohort.weights(f"id {columns}\nrs4 {cells}\n", weights=["polyphen-class"])
    assert weights["polyphen-class"][5] == weight


def test_veps_own_polyphen_is_humvar_and_comes_before_a_plugins(cohort):
    header = csq_header("Allele|Consequence|PolyPhen|Polyphen2_HDIV_pred")
    content = vcf(header, "400 C T CSQ=T|missense_variant|0.4|B&D")
    assert cohort.weights(content, weights=["polyphen-class"])["polyphen-class"][5] == 0.25


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("ncRNA_exonic;splicing A;B . .", "non_coding_transcript_exon_variant splice_site_variant"),
        ("splicing;exonic A;B stopgain .", "splice_site_variant stop_gained"),
        ("exonic;splicing A;B;C synonymous_SNV .", "synonymous_variant intragenic_variant"),
        ("exonic;splicing A,B;C synonymous_SNV .", "synonymous_variant synonymous_variant"),
        ("exonic A;B stopgain B:NM_1:exon2", "coding_sequence_variant stop_gained"),
    ],
)
def test_annovar_keeps_each_genes_function(cohort, cells, expected):
    content = f"id Func.x Gene.x ExonicFunc.x AAChange.x\nrs4 {cells}\n".replace(" ", "¦")
    assert [consequences(cohort, content, gene)[5] for gene in "AB"] == expected.split()


def test_annovar_repeats_its_fields_for_each_alt(cohort):
    line = '##INFO=<ID={0},Number=.,Type=String,Description="{0} annotation provided by ANNOVAR">'
    header = "\n".join(map(line.format, ["Func.x", "Gene.x", "ExonicFunc.x"]))
    block = "ANNOVAR_DATE=2020;Func.x={};Gene.x={};ExonicFunc.x={};ALLELE_END".format
    both = block("exonic", "A", "stopgain") + ";" + block("intronic", "A", ".")
    two_genes = block(r"exonic\x3bsplicing", r"A\x3bB", "synonymous_SNV")
    content = vcf(header, f"100 A G,T {both}", f"300 G GAC {both}", f"400 C T {two_genes}")
    assert cohort.mask(content, mask="lof", gene="A") == [0]
    assert cohort.mask(content, mask="lof", gene="B") == [5]
    assert cohort.plan(content, masks=["lof"]).report[0]["ambiguous"] > 0


@pytest.mark.parametrize(
    ("record", "expected", "ambiguous"),
    [
        ("C A,T,CA CSQ=A||1,T||2,A||3", [None, 2, None], 2),
        ("C A,T,CA CSQ=A||1,T||2,CA||3", [1, 2, 3], 0),
        ("C A,T,CA CSQ=A|1|1,T|2|2,A|3|3", [1, 2, 3], 0),
        ("C T,CA CSQ=T||2,A||3", [None, 2, 3], 0),
        ("C A CSQ=A|1|1,T|2|2,A|3|3", [None] * 3, 2),
        ("C T CSQ=A|1|1", [None] * 3, 0),
    ],
)
def test_an_entry_that_fits_two_alleles_is_not_guessed(cohort_of, record, expected, ambiguous):
    cohort = cohort_of([("1", 9, ".", "C", alt) for alt in ("A", "T", "CA")] + [("1", 20, *".GA")])
    content = vcf(csq_header("Allele|ALLELE_NUM|S"), f"9 {record}", "20 G A CSQ=A|1|7")
    assert cohort.numbers(content, column="S") == [*expected, 7]
    plan = cohort.plan(content)
    assert plan.report[0]["ambiguous"] == ambiguous
    assert [f"Left out {ambiguous} " in note for note in plan.notes] == [True] * bool(ambiguous)


def test_vep_text_with_minimal_indels(cohort_of):
    alleles = [(10, "GAAAA", "GAAA"), (30, "GA", "GAA"), (50, "G", "GT"), (49, "CGA", "CT")]
    cohort = cohort_of([("1", pos, ".", ref, alt) for pos, ref, alt in alleles])
    start = "#Uploaded_variation¦Location¦Allele¦S\nrs1¦1:14¦-¦1\n1_32_GA/GAA¦1:31-32¦A¦2\n"
    assert cohort.numbers(start + "1_51_G/GT¦1:50-51¦T¦3\n", column="S") == [1, 2, 3, None]
    assert cohort.numbers(start + "1_50_GA/T¦1:50-51¦T¦3\n", column="S") == [1, 2, None, 3]
    assert cohort.numbers(start + "rs3¦1:50-51¦T¦3\n", column="S") == [1, 2, None, None]
    assert cohort.plan(start + "rs3¦1:50-51¦T¦3\n").report[0]["ambiguous"] == 1


def test_bare_commas_inside_loftees_fields(cohort):
    header = csq_header("Allele|LoF|LoF_flags|LoF_info")
    content = vcf(header, "100 A G,T CSQ=G|LC|X,Y|P:1,Q:2,T|HC||P:1,Q:2", "400 C T CSQ=T|HC|Y|")
    assert cohort.mask(content, mask="LoF == HC") == [1, 5]
    assert cohort.mask(content, mask="LoF_flags == Y") == [0, 5]


def test_info_fields_that_the_header_lacks(cohort):
    content = vcf("##source=x", "100 A G,T S=1,9", "200 CTT C,CT S=4", "400 C T S=2;K=a:b")
    assert cohort.mask(content, mask="K == 'a:b'") == [5]
    assert cohort.numbers(content, column="S")[:6] == [None, None, 4, 4, None, 2]
    with pytest.raises(InputError, match="no ##INFO line"):
        cohort.plan(content, weights=["other"])


CATEGORIES = "rs3 A LoF\nrs4 A missense_5_tools\nrs99 A splice\n"


@pytest.mark.parametrize(
    ("mask", "absent"),
    [
        ("M LoF,missense_1_tools,NULL\n", "missense_1_tools"),
        ("M LoF,splice\n", "splice"),
        ("lof;synonymous", "synonymous"),
        ("category in (LoF, other)", "other"),
    ],
)
def test_a_category_that_no_variant_has_is_noted(cohort, mask, absent):
    plan = cohort.plan(CATEGORIES, masks=[cohort.write(mask) if "\n" in mask else mask])
    assert plan.notes == [f"No variant of this run has category {absent!r}."]
    assert plan.weightings[0].values[cohort.rows(plan)][4:6].tolist() == [1, 0]


def test_a_misspelt_label_is_refused(cohort):
    with pytest.raises(InputError, match=r"'missense_5tools'.*'missense_5_tools'"):
        cohort.plan(CATEGORIES, masks=[cohort.write("M LoF,missense_5tools\n")])
    classes = cohort.write("class weight\nmissense 1\nstop_gaind 2\n")
    for options in (
        {"masks": ["consequence in (missense, stop_gaind)"]},
        {"strata": "consequence != stop_gaind"},
        {"weights": [f"consequence:map={classes}"]},
    ):
        with pytest.raises(InputError, match="Did you mean 'stop_gained'"):
            cohort.plan("id consequence\nrs3 missense\n", **options)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_vep_text_in_another_encoding_keeps_its_extra_keys(cohort, encoding):
    path = cohort.folder / "vep.txt"
    text = "#Uploaded_variation\tLocation\tAllele\tExtra\nrs4\t1:400\tT\tNOTE=é;SCORE=3\n"
    path.write_text(text, encoding=encoding)
    assert cohort.numbers(path, column="SCORE")[5] == 3


@pytest.mark.parametrize("content", ["chrom¦pos¦ref¦alt¦S\n", vcf(csq_header("Allele|S"))])
def test_a_file_with_only_a_header_is_named_as_such(cohort, content):
    with pytest.raises(InputError, match="has a header but no rows"):
        cohort.plan(content, columns=["S"])


def test_a_shared_id_whose_alleles_fit_none_is_not_guessed(cohort_of):
    shared = [("1", 9, "1:9:C:G", "C", alt) for alt in "AT"]
    cohort = cohort_of([*shared, ("1", 20, "rs2", "G", "A")])
    content = "id¦S\n1:9:C:G¦1\nrs2¦7\n"
    assert cohort.numbers(content, column="S") == [None, None, 7]
    assert cohort.plan(content, columns=["S"]).report[0]["ambiguous"] == 1
