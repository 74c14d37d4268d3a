import pandas as pd
import pytest

from rarescan import InputError
from rarescan.io.sets import parse_variant_list, read_variant_list

LABELS = pd.DataFrame(
    {
        "chrom": "chr1",
        "pos": [100, 100, 200, 300, 400],
        "id": ["rs1", "rs1", "exm2", "kgp3", "."],
        "ref": list("AACGT"),
        "alt": ["G", "T", "CT", "A", "C"],
    }
)


def found(*sources):
    """The variants matched, and the names that match nothing."""
    listed = read_variant_list(sources, "--exclude")
    rows, indexes, _ = listed.resolve([listed.index.hits(LABELS)])
    return sorted(set(indexes.tolist())), listed.unmatched(rows)


@pytest.mark.parametrize(
    "content",
    [
        "1:100:A:T\nexm2\nchr1_400_T_C\n",
        "1:100A>T exm2,chr1:g.400T>C",
        "Variants that failed\n# by ID\n1:100_A/T 0.2 low\nexm2 1e-5 HWE\n1:400 3 x\n",
        "ID\n1:100:A:T\nexm2\n1:400\n",
        "Gene,SNP,Why\nG1,1:100:A:T,\n,exm2,low depth\nG2,1:400,x\n",
        "1\trs1\t0\t100\tT\tA\n1\texm2\t0\t200\tI\tD\n1\t.\t0.5\t400\tC\tT\n",
        "##x=y\n#CHROM\tPOS\tID\tREF\tALT\n1\t100\trs1\tA\tT,C\n1\t200\texm2\tC\tCT\n1\t400\t.\tT\tC\n",
        "1\t100\trs1\tA\tT,C\n1\t200\tother\tC\tCT\n1\t400\t.\tT\tC\n",
        "chr1 100 A T\nchr1 200 C CT\nchr1 400 T C\n",
        "1;100;A;T\n1;200;C;CT\n1;400;T;C\n",
        "CHROM GENPOS ID ALLELE0 ALLELE1\n1 100 rs1 A T\n1 200 x C CT\n1 400 y T C\n",
        "CHR POS MarkerID Allele1 Allele2\n1 100 rs1 A T\n1 200 x C CT\n1 400 y T C\n",
    ],
)
def test_every_form_of_list(write, content):
    assert found(write(content)) == ([1, 2, 4], [])


def test_sources_add_up_and_the_unmatched_are_named_once(write):
    frame = pd.DataFrame({"chrom": [1.0], "pos": [400], "ref": ["T"], "alt": ["C"]})
    sources = write("rs9\nkgp3\nrs8\n"), frame, {"exm2", "rs9"}, write("1 100\n", "sites")
    assert found(*sources) == ([0, 1, 2, 3, 4], ["rs9", "rs8"])


@pytest.mark.parametrize("content", ["", "\n", "# none\n", "ID\n", "#CHROM\tPOS\tID\tREF\tALT\n"])
def test_a_list_may_be_empty(write, content):
    assert found(write(content), []) == ([], [])


def test_a_list_may_match_nothing_but_not_be_from_another_build(write):
    assert found(["2:100:A:G", "1:150:A:G"]) == ([], ["2:100:A:G", "1:150:A:G"])
    good = [f"1:100:A{'C' * n}:G{'C' * n}" for n in range(30)]
    with pytest.raises(InputError, match=r"--exclude .*list.txt: 2 .*another genome build"):
        found(good, write("1:300:C:T\n1:400:A:G\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 100 200\n1 300 400\n", "takes no ranges"),
        ("1 100 A\n", "not a known layout"),
        ("chrom start end\n1 100 200\n", "needs a column named ID"),
        ("1 100 A T\n1 200 C CT\n1 3x0 G A\n", "line 3, column 'pos'"),
        ("rs1\n#N/A\n", "line 2: .* spreadsheet"),
    ],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(InputError, match=message):
        found(write(content))


def test_files_and_names_to_condition_on_add_up(write):
    listed = parse_variant_list([str(write("ID P\nexm2 0.1\n")), "kgp3,1:400", write("exm2", "b")])
    assert listed.names == ["exm2", "kgp3", "1:400"]
    assert listed.match(LABELS).labels.tolist() == [2, 3, 4]
