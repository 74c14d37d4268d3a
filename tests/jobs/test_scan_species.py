"""The genotypes' species says what 23 to 26 mean in every other file of a scan."""

import numpy as np
import pandas as pd
import pytest

import rarescan
from tests.io.genotypes.files import record, write_vcf

N = 120


@pytest.fixture
def scan(tmp_path):
    """Returns each set's MAC. The j-th chromosome given has one variant, with j carriers."""
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(N)]
    pd.DataFrame({"IID": ids, "Y": rng.normal(size=N)}).to_csv(tmp_path / "p.csv", index=False)

    def run(chroms, header=(), **options):
        records = [
            record(" ".join(["0/1"] * j + ["0/0"] * (N - j)), chrom=chrom, pos=100 * j)
            for j, chrom in enumerate(chroms, 1)
        ]
        for name in {"genes", "sets", "annotations"} & options.keys():
            (tmp_path / f"{name}.txt").write_text(options[name])
            options[name] = tmp_path / f"{name}.txt"
        rarescan.scan(
            write_vcf(tmp_path / "g.vcf", records, header=header), pheno=tmp_path / "p.csv",
            traits=["Y"], tests=["burden"], max_maf=0.1, signals=False, workers=1, overwrite=True,
            out=tmp_path / "run", **options,
        )  # fmt: skip
        table = pd.read_csv(tmp_path / "run" / "sets.tsv", sep="\t")
        return table[table["mac"] > 0].set_index("set")["mac"].to_dict()

    return run


GENES = "23\t0\t900\tA\n25\t0\t900\tB\nX\t0\t900\tC\n"
CATTLE = ["23", "25", "X"], ["##chrSet=<autosomePairCt=29,X,Y,M>"]


def test_numbers_are_autosomes_in_cattle(scan):
    assert scan(*CATTLE, genes=GENES) == {"A": 1, "B": 2, "C": 3}
    assert scan(*CATTLE, genes=GENES, region="23") == {"A": 1}
    sets = "A 23 100 23:100:A:C,25:100:A:C\nB 25 200 25:200:A:C,23:300:A:C\nC X 300 30:300:A:C\n"
    assert scan(*CATTLE, sets=sets) == {"A": 1, "B": 2, "C": 3}


def test_numbers_and_par_codes_are_x_in_humans(scan, tmp_path):
    people = " ".join(f"s{number}_s{number}" for number in range(N))
    (tmp_path / "y.loco").write_text(f"FID_IID {people}\n23 {' '.join(['0.1', '0'] * (N // 2))}\n")
    (tmp_path / "l.list").write_text(f"Y {tmp_path / 'y.loco'}\n")
    found = scan(
        ["PAR1", "X", "25", "Y"], genes=GENES + "24\t0\t900\tD\n", loco=tmp_path / "l.list"
    )
    assert found == {"A": 6, "B": 6, "C": 6, "D": 4}
    assert scan(["PAR1", "X", "Y"], genes=GENES, region="23") == {"A": 3, "B": 3, "C": 3}
    with (tmp_path / "y.loco").open("a") as file:
        file.write(f"X {'0 ' * N}\n")
    with pytest.raises(rarescan.InputError, match="lists chromosome X twice"):
        scan(["X"], loco=tmp_path / "l.list")


@pytest.mark.parametrize(("header", "mac"), [(CATTLE[1], 1), ((), 3)])
def test_annotations_follow_the_species(scan, header, mac):
    table = "chrom\tpos\tref\talt\tconsequence\n"
    table += "".join(f"23\t{pos}\tA\tC\tstop_gained\n" for pos in (100, 200))
    genes = "23\t0\t900\tA\n"
    assert scan(["23", "25"], header, genes=genes, annotations=table, masks="lof") == {"A": mac}
