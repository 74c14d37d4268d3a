"""Runs GEMMA's linear mixed model (Debian's package gemma)."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def gemma(
    genotypes: np.ndarray, y: np.ndarray, covariates: np.ndarray, matrix: np.ndarray
) -> tuple[float, pd.DataFrame]:
    """The REML heritability, and each variant's Wald test with the variances held there.

    `genotypes` is people by variants, NaN in `y` is missing, and `matrix` has a mean diagonal of 1.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variants = pd.DataFrame(genotypes.T, [f"v{j},G,A" for j in range(genotypes.shape[1])])
        lines = (",".join(map(str, row)) for row in variants.itertuples())
        (folder / "g").write_text("\n".join(lines) + "\n")
        pd.Series(y).to_csv(folder / "p", header=False, index=False, na_rep="NA")
        np.savetxt(folder / "c", np.column_stack([np.ones(len(y)), covariates]))
        np.savetxt(folder / "k", matrix, "%.10g")

        def run(*options: str) -> str:
            files = [word for flag in "gpck" for word in (f"-{flag}", flag)]
            command = ["gemma", *files, "-maf", "0", "-lmm", "1", "-outdir", ".", *options]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            return (folder / "result.log.txt").read_text()

        genetic, noise = map(float, re.findall(r" v[ge] estimate in the null model = (\S+)", run()))
        ratio = genetic / noise
        run("-lmin", str(ratio * (1 - 1e-9)), "-lmax", str(ratio * (1 + 1e-9)))
        return genetic / (genetic + noise), pd.read_table(folder / "result.assoc.txt")
