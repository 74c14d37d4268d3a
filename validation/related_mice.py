"""A whole scan with a dense matrix beside GEMMA, on the 1,940 related mice of Debian's gemma-doc.

python -m validation.related_mice

Needs gemma and plink2. The data are those of Valdar et al. (2006), as GEMMA's authors ship them.
Nine pairs have one genome. Only rarescan gives those a variance of their own, so one of each is
left out. Heritabilities must agree to 0.001, and -log10 p to 0.02. Exits with 1 otherwise.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import rarescan
from peers.gemma import gemma
from rarescan.io.runs.folder import RunFolder

EXAMPLE = Path("/usr/share/doc/gemma/example")
TRAITS = {"CD8": 0, "MCH": 5}  # their columns in the file of phenotypes


def prepare(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Write some.pgen and all.rel. Returns the first one's genotypes by mouse, and the matrix."""
    for suffix in "bed", "bim", "fam":
        packed = (EXAMPLE / f"mouse_hs1940.{suffix}.gz").read_bytes()
        (folder / f"mice.{suffix}").write_bytes(gzip.decompress(packed))
    sites = pd.read_csv(folder / "mice.bim", sep=r"\s+", header=None)
    sites[(sites[0] == 17) & (sites[3] > 0)][1].to_csv(folder / "ids", index=False, header=False)
    for words in (
        "--maf 0.01 --make-rel square --out all",
        "--extract ids --maf 0.01 --make-pgen --sort-vars --out some",
    ):
        command = ["plink2", "--bfile", "mice", "--nonfounders", *words.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    command = ["plink2", "--pfile", "some", "--export", "A", "--out", "some"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    genotypes = pd.read_table(folder / "some.raw", index_col="IID").iloc[:, 5:]
    matrix = np.loadtxt(folder / "all.rel")
    return genotypes, matrix / matrix.diagonal().mean()


def main() -> None:
    passed = True
    print("| trait | heritability | GEMMA's | variants | largest difference in -log10 p |")
    print("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as name:
        genotypes, matrix = prepare(folder := Path(name))
        scales = np.sqrt(matrix.diagonal())
        is_copy = np.tril(matrix / np.outer(scales, scales) > 0.9, -1).any(axis=1)
        values = pd.read_csv(EXAMPLE / "mouse_hs1940.pheno.txt.gz", sep=r"\s+", header=None)
        values[is_copy] = np.nan
        pheno = pd.DataFrame({"IID": genotypes.index} | {t: values[c] for t, c in TRAITS.items()})
        results = rarescan.scan(
            folder / "some.pgen",
            pheno=pheno,
            traits=list(TRAITS),
            kinship=folder / "all.rel",
            tests="single",
            common=True,
            transform="none",
            signals=False,
            report=False,
            out=folder / "run",
        )
        record = RunFolder.at(folder / "run").read_record()
        for trait in TRAITS:
            none = np.empty((len(pheno), 0))
            theirs, rows = gemma(genotypes.to_numpy(), pheno[trait].to_numpy(), none, matrix)
            ours = results["variant_neg_log10_p"].sel(trait=trait).to_numpy()
            ours = ours[rows["rs"].str.removeprefix("v").astype(int)]
            gap, own = (
                np.abs(ours + np.log10(rows["p_wald"])).max(),
                record.traits[trait].heritability,
            )
            print(f"| {trait} | {own:.4f} | {theirs:.4f} | {len(rows)} | {gap:.4f} |")
            passed &= abs(own - theirs) <= 0.001 and gap <= 0.02
    sys.exit(not passed)


if __name__ == "__main__":
    main()
