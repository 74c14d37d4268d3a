"""One set of facts in every layout: multi-allelic sites, indels, transcripts and two genes."""

import pandas as pd
import pytest

from rarescan import InputError

TABLE = """chrom¦pos¦ref¦alt¦gene¦consequence¦PolyPhen¦SIFT
1¦100¦A¦G¦A¦missense_variant¦benign(0.1)¦tolerated(0.4)
1¦100¦A¦G¦A¦missense_variant¦probably_damaging(0.9)¦deleterious(0.01)
1¦100¦A¦G¦B¦missense¦0.3¦0.2
1¦100¦A¦T¦A¦synonymous_variant¦unknown(0)¦NA
1¦200¦CTT¦C¦A¦frameshift_variant¦¦
1¦200¦CT¦C¦A¦intron_variant¦¦
1¦300¦GT¦GACT¦B¦frameshift_variant&splice_region_variant¦¦
1¦400¦C¦T¦B¦upstream_gene_variant¦¦
1¦999¦C¦T¦B¦stop_gained¦¦
"""


def vcf(header, *records):
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>", header]
    lines += ["#CHROM¦POS¦ID¦REF¦ALT¦QUAL¦FILTER¦INFO¦FORMAT¦S1"]
    lines += ["1¦{}¦.¦{}¦{}¦.¦.¦{}¦GT¦0/1".format(*record.split()) for record in records]
    return "\n".join(lines) + "\n"


def csq_header(fields):
    description = f"Consequence annotations from Ensembl VEP. Format: {fields}"
    return f'##INFO=<ID=CSQ,Number=.,Type=String,Description="{description}">'


def csq(key, g, t, two, one, inserted, last):
    return vcf(
        csq_header(f"SIFT|Consequence|{key}|SYMBOL|Gene|PolyPhen"),
        f"100 A G,T CSQ=|synonymous_variant|{t}|A|ENSG1|unknown(0),"
        f"tolerated(0.4)|missense_variant|{g}|A|ENSG1|benign(0.1),"
        f"deleterious(0.01)|missense_variant|{g}|A|ENSG1|probably_damaging(0.9),"
        f"tolerated_low_confidence(0.2)|missense_variant|{g}|B|ENSG2|possibly_damaging(0.3)",
        f"200 CTT C,CT CSQ=|intron_variant|{one}|A|ENSG1|,|frameshift_variant|{two}|A|ENSG1|",
        f"300 G GAC CSQ=|frameshift_variant&splice_region_variant|{inserted}|B|ENSG2|",
        f"400 C T CSQ=|upstream_gene_variant|{last}|B|ENSG2|",
        "450 C T .",
    )


def vep_text(snv, deletion, insertion):
    return f"""## ENSEMBL VARIANT EFFECT PREDICTOR
## SIFT : SIFT prediction and/or score
#Uploaded_variation¦Location¦Allele¦Gene¦Feature¦Consequence¦Extra
{snv}¦1:100¦G¦ENSG1¦T1¦missense_variant¦SYMBOL=A;SIFT=tolerated(0.4);PolyPhen=benign(0.1)
{snv}¦1:100¦G¦ENSG1¦T2¦missense_variant¦SYMBOL=A;SIFT=0.01;PolyPhen=probably_damaging(0.9)
{snv}¦1:100¦G¦ENSG2¦T3¦missense_variant¦SIFT=0.2;PolyPhen=possibly_damaging(0.3);SYMBOL=B
{snv}¦1:100¦T¦ENSG1¦T1¦synonymous_variant¦SYMBOL=A
{deletion}¦1:201-202¦-¦ENSG1¦T1¦frameshift_variant¦SYMBOL=A
{deletion}¦1:201-202¦T¦ENSG1¦T1¦intron_variant¦SYMBOL=A
{insertion}¦1:300-301¦AC¦ENSG2¦T3¦splice_region_variant,frameshift_variant¦SYMBOL=B
rs4¦1:400¦T¦ENSG2¦T3¦upstream_gene_variant¦SYMBOL=B
rs9¦1:999¦T¦-¦-¦intergenic_variant¦-
"""


def ann(*entries):
    template = "{}|{}|HIGH|{}|ENSG|transcript|T1|protein_coding|1/2|c.1A>G|p.X|1/9|1/9|1/3||"
    return "ANN=" + ",".join(template.format(*entry.split()) for entry in entries)


SNPEFF = vcf(
    "##INFO=<ID=ANN,Number=.,Type=String,Description=\"Functional annotations: 'Allele | "
    "Annotation | Annotation_Impact | Gene_Name | Gene_ID | Feature_Type | Feature_ID | "
    "Transcript_BioType | Rank | HGVS.c | HGVS.p | cDNA.pos / cDNA.length | CDS.pos / CDS.length"
    " | AA.pos / AA.length | Distance | ERRORS / WARNINGS / INFO' \">",
    "100 A G,T "
    + ann("G intron_variant A", "G missense_variant A", "G missense_variant B", "T synonymous A"),
    "200 CTT C,CT " + ann("CT intron_variant A", "C frameshift_variant A"),
    "300 G GAC " + ann("GAC frameshift_variant&splice_region_variant B"),
    "400 C T " + ann("T upstream_gene_variant B", "T intergenic_region B-C"),
)

ANNOVAR = """\
Chr¦Start¦End¦Ref¦Alt¦Func.refGene¦Gene.refGene¦ExonicFunc.refGene¦SIFT_score¦Otherinfo
1¦100¦100¦A¦G¦exonic¦A;B¦nonsynonymous SNV¦0.01¦het¦.¦9
1¦100¦100¦A¦T¦exonic¦A¦synonymous SNV¦.¦het¦.¦9
1¦201¦202¦TT¦-¦exonic¦A¦frameshift deletion¦.¦het¦.¦9
1¦201¦201¦T¦-¦intronic¦A¦.¦.¦het¦.¦9
1¦300¦300¦-¦AC¦exonic¦B¦frameshift insertion¦.¦het¦.¦9
1¦400¦400¦C¦T¦intergenic¦B;C¦.¦.¦het¦.¦9
"""

DBNSFP = """#chr¦pos(1-based)¦ref¦alt¦aaref¦aaalt¦hg19_chr¦hg19_pos(1-based)¦genename¦SIFT_score¦\
Polyphen2_HDIV_score¦Polyphen2_HDIV_pred¦CADD_phred
1¦{}¦A¦G¦K¦E¦1¦{}¦A;A;B¦0.4;0.01;0.2¦0.1;0.9;0.3¦B;D;P¦25
1¦{}¦A¦T¦K¦X¦1¦{}¦A;A;B¦.;.;.¦.¦.¦36
1¦7¦C¦T¦K¦E¦.¦.¦B¦1¦0¦B¦1
"""

WITH_SCORES = {
    "table": TABLE,
    "semicolons": "Scores\n" + TABLE.replace("¦", ";").replace(".", ","),
    "floats": TABLE.replace("\n1¦", "\n1.0¦").replace("00¦", "00.0¦"),
    "csq": csq("Allele", "G", "T", "-", "T", "AC", "T"),
    "csq by number": csq("ALLELE_NUM", 1, 2, 1, 2, 1, 1),
    "vep text": vep_text("1_100_A/G/T", "1_201_TT/-/T", "1_301_-/AC"),
    "vep text with anchors": vep_text("1_100_A/G/T", "1_200_CTT/C/CT", "1_300_G/GAC"),
    "vep text with ids": vep_text("rs1", "rs2", "rs3"),
}
WITH_CONSEQUENCES = {**WITH_SCORES, "snpeff": SNPEFF, "annovar": ANNOVAR}
WITH_SCORES["dbnsfp"] = DBNSFP.format(100, 50, 100, 50)
WITH_SCORES["dbnsfp on GRCh37"] = DBNSFP.format(50, 100, 50, 100)
NOTHING = [None] * 7


@pytest.mark.parametrize("content", WITH_CONSEQUENCES.values(), ids=WITH_CONSEQUENCES)
def test_consequences_and_genes(cohort, content):
    assert cohort.genes(content) == {"A": [0, 1, 2, 3], "B": [0, 4]}
    assert cohort.mask(content, mask="missense") == [0]
    assert cohort.mask(content, mask="synonymous") == [1]
    assert cohort.mask(content, mask="lof") == [2, 4]
    assert cohort.mask(content, mask="lof", gene="B") == [4]


@pytest.mark.parametrize("content", WITH_SCORES.values(), ids=WITH_SCORES)
def test_scores_are_the_most_damaging_of_a_genes_transcripts(cohort, content):
    for gene, polyphen, sift, weight in [(None, 0.9, 0.01, 0.85), ("B", 0.3, 0.2, 0.75)]:
        assert cohort.numbers(content, column="PolyPhen", gene=gene) == [polyphen, *NOTHING]
        assert cohort.numbers(content, column="SIFT", gene=gene) == [sift, *NOTHING]
        weights = cohort.weights(content, weights=["polyphen-class"], gene=gene)
        assert weights == {"polyphen-class": [weight] + [0.5] * 7}


def test_dbnsfp_consequences_come_from_its_amino_acids(cohort):
    assert cohort.mask(WITH_SCORES["dbnsfp"], mask="lof") == [1]
    assert cohort.numbers(WITH_SCORES["dbnsfp"], column="cadd_phred", gene="B")[:2] == [25, 36]
    assert cohort.plan(WITH_SCORES["dbnsfp on GRCh37"]).report[0]["coordinates"] == "GRCh37"


def test_cadd_and_alphamissense_at_once(cohort):
    cadd = """## CADD notes
#Chrom¦Pos¦Ref¦Alt¦RawScore¦PHRED
1¦100¦A¦C¦0.1¦1
1¦100¦A¦G¦0.2¦2
1¦100¦A¦T¦-0.3¦3
1¦200¦CT¦C¦0.4¦4
X¦600¦G¦A¦0.5¦5
"""
    alpha = """# A notice
#
# Its licence, in words
#CHROM¦POS¦REF¦ALT¦genome¦uniprot_id¦transcript_id¦protein_variant¦am_pathogenicity¦am_class
chr1¦100¦A¦T¦hg38¦Q1¦T1¦V2L¦0.25¦likely_benign
chr1¦100¦A¦T¦hg38¦Q1¦T2¦V2L¦0.75¦likely_pathogenic
"""
    assert cohort.numbers(cadd, alpha, column="PHRED") == [2, 3, None, 4, None, None, None, 5]
    assert cohort.numbers(cadd, alpha, column="am_pathogenicity")[:2] == [None, 0.75]
    assert cohort.mask(cadd, alpha, mask="missense") == [1]
    assert cohort.mask(cadd, TABLE, mask="PHRED > 1 and polyphen < 0.5", gene="B") == [0]
    report = cohort.plan(cadd).report[0]
    assert (report["match_rate"], report["share_of_variants"]) == (0.8, 0.5)


def test_ids_and_dataframes(cohort):
    frame = pd.DataFrame({"ID": ["rs1", "rs4", "X:600:G:A", "rs9"], "score": [1, 2, 3, 4]})
    assert cohort.numbers(frame, column="score") == [None] * 5 + [2, None, 3]
    assert cohort.plan(frame).report[0]["ambiguous"] == 1
    assert cohort.numbers("rsid,ref,alt,s\nrs1,A,T,7\n", column="s")[:2] == [None, 7]


def test_info_fields(cohort):
    header = '##INFO=<ID=R,Number=A,Type=Float,Description="">\n'
    header += '##INFO=<ID=DB,Number=0,Type=Flag,Description="">\n'
    header += '##INFO=<ID=C,Number=1,Type=String,Description="">'
    content = vcf(header, "100 A G,T R=0.1,.;C=x", "200 CTT C,CT R=2,3", "300 G GAC DB;C=y")
    assert cohort.numbers(content, column="R")[:5] == [0.1, None, 2, 3, None]
    assert cohort.mask(content, mask="C == x") == [0, 1]
    assert cohort.mask(content, mask="DB == 1") == [4]


def test_the_genotypes_own_vcf_is_read_when_no_file_is_given(cohort):
    cohort.sources = (str(cohort.write(WITH_SCORES["csq"])),)
    assert cohort.mask(mask="lof") == [2, 4]
    assert cohort.plan().report == []


def test_records_split_after_annotation_take_only_their_own_entries(cohort):
    snvs, indels = "CSQ=G|1|1,T|2|2", "CSQ=-|1|3,T|2|4"
    content = vcf(
        csq_header("Allele|ALLELE_NUM|S"),
        f"100 A G {snvs}",
        f"100 A T {snvs}",
        f"200 CT C {indels}",
    )
    assert cohort.numbers(content, column="S")[:4] == [1, 2, None, None]
    assert cohort.plan(content).report[0]["ambiguous"] == 2


def test_a_rare_ref_does_not_take_the_annotation_of_alt(cohort):
    content = "chrom pos ref alt s\n1 100 A G 1\n1 400 T C 2\nX 500 C T 3\n"
    cohort.variants.alt_is_minor[[0, 5]] = False
    assert cohort.numbers(content, column="s") == [None] * 5 + [2, None, None]
    assert cohort.plan(content).finder.count_withheld(cohort.variants.index[[0, 5]]) == 1


def test_genes_are_linked_by_symbol_or_id(cohort):
    by_id = "chrom pos ref alt gene s\n1 100 A G ENSG1.4 1\n1 100 A G ENSG2 2\n"
    assert cohort.numbers(by_id, WITH_SCORES["csq"], column="s", gene="A")[0] == 1
    assert cohort.numbers(WITH_SCORES["csq"], column="sift", gene="ENSG2.7")[0] == 0.2
    assert cohort.numbers(TABLE, by_id, column="s", gene="A")[0] == 2
    assert "genes" in cohort.plan(TABLE, by_id).report[1]


def test_a_gene_does_not_take_its_neighbours_annotation(cohort):
    plan = cohort.plan(TABLE, masks=["lof"])
    for names, expected in (["A", "B", "nested"], 0), (["window1", "window2"], 2):
        rows = plan.finder.rows(cohort.variants, genes=plan.finder.gene_codes(names)[-1])
        assert plan.weightings[0].values[rows].sum() == expected


def test_a_gene_on_two_chromosomes_is_two_sets(cohort):
    assert cohort.genes("variant gene\nrs5 U6\nrs4 U6\n") == {"U6": [5], "U6@X": [6]}


def test_a_file_for_another_chromosome_may_be_one_of_several(cohort):
    other = "chrom pos ref alt SIFT\n9 100 A G 0.5\n"
    assert [report["matched"] for report in cohort.plan(TABLE, other).report] == [8, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chrom pos ref alt s\n1 101 A G 1\n1 401 C T 1\n", "0 of its 2 .* another genome build"),
        ("chrom pos ref alt s\n9 100 A G 1\n", "0 of its 1"),
        ("chrom pos ref alt s\n1 100 A G 1\n1 400 A G 1\nX 600 C T 1\n", "2 variants have another"),
        (
            "chrom pos ref alt s\n1 100 A G 1\n1 400 C T -2\n",
            "line 3, column 's': '-2' is negative",
        ),
        ("chrom pos ref alt s\n1 100 A G high\n", "line 2, column 's': 'high' is not a number"),
        ("chrom pos ref alt s\n1 100 A G NA\n", "no genotyped variant has a number for 's'"),
        ("chrom pos ref alt s\n1 100 A G 1\n1 x A G 1\n", "line 3, column 'pos'"),
        ("chrom pos ref alt t\n1 100 A G 1\n", "no column 's'. The columns are"),
        ("chrom pos s\n1 100 1\n", "no column 'ref'"),
        (vcf(csq_header("Allele|X|s"), "100 A G CSQ=G|1"), "fewer fields"),
        (vcf(csq_header("Allele|s"), "100 A G CSQ=G|x"), "line 5, column 's'"),
        (vcf(csq_header("Allele|s"), "100 A G CSQ=G|1") + "1¦4", "line 6: 2 values"),
        (vcf(csq_header("unknown"), "100 A G CSQ=G|x"), "does not list the fields of CSQ"),
    ],
)
def test_faults_are_named(cohort, content, message):
    with pytest.raises(InputError, match=message):
        cohort.plan(content, weights=["s"])


def test_vep_text_from_another_build_is_refused(cohort):
    rows = "a¦1:100¦G\nb¦1:400¦C\nc¦X:500¦T\n"
    with pytest.raises(InputError, match="another REF"):
        cohort.plan("#Uploaded_variation¦Location¦Allele\n" + rows)


def test_unknown_consequences_are_reported(cohort):
    plan = cohort.plan("id,consequence\nrs3,Nonsense\nrs4,very bad\n", masks=["lof"])
    assert plan.report[0]["unknown_consequences"] == ["very_bad"]


def test_symbols_that_differ_after_a_point_are_two_genes(cohort):
    content = "id,gene_name,gene_id\nrs3,RP11-1.3,RP11-1.3\nrs4,RP11-1.7,RP11-1.7\n"
    assert cohort.genes(content) == {"RP11-1.3": [4], "RP11-1.7": [5]}
