"""CPU time of reading biobank-sized tables and set files, beside pandas.read_csv of the same file.

python -m benchmarks.tables FOLDER
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from rarescan.io.phenotypes import read_phenotypes
from rarescan.io.sets import read_genes, read_sets
from rarescan.io.tables import read_table
from rarescan.options.scan import SampleOptions, TraitOptions

PEOPLE, COLUMNS = 500_000, 1000
P_VALUES, SET_VARIANTS, GENES, BLOCK = 10_000_000, 3_000_000, 20_000, 10_000


def written(path: Path, lines: Callable[[], Iterable[str]]) -> Path:
    if not path.exists():
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines())
    return path


def seconds(call: Callable[[], object]) -> float:
    """The best of three, as the first use of fresh memory can cost more than the reading."""
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))


def compare(title: str, path: Path, ours: Callable[[], object], **options: object) -> None:
    mine, theirs = seconds(ours), seconds(lambda: pd.read_csv(path, sep="\t", **options))
    size = path.stat().st_size / 1e6
    print(f"{title} ({size:.0f} MB): {mine:.2f} s, {mine / theirs:.2f} of pandas' time")


def phenotype_lines() -> Iterable[str]:
    rng = np.random.default_rng(1)
    yield "\t".join(["IID", *(f"c{number}" for number in range(COLUMNS))])
    filler = "\t".join(rng.choice(["NA", "", "1", "2.5"], COLUMNS - 11))
    for person, values in enumerate(rng.normal(size=(PEOPLE, 11)).round(4).tolist()):
        yield "\t".join([f"s{person}", *map(str, values), filler])


def p_value_lines() -> Iterable[str]:
    yield "set\ttest\tp"
    for row, p in enumerate(np.random.default_rng(1).random(P_VALUES).tolist()):
        yield f"w{row}\tskat\t{p:.6g}"


def set_lines() -> Iterable[str]:
    return (f"1:{50 * row + 1}:A:G\tG{row // 150}\tmissense" for row in range(SET_VARIANTS))


def gtf_lines() -> Iterable[str]:
    for gene in range(GENES):
        place = f"{gene * 5000 + 1}\t{gene * 5000 + 900}\t.\t+\t."
        tags = f'gene_id "ENSG{gene}"; gene_type "protein_coding"; gene_name "G{gene}";'
        yield f"1\tsource\tgene\t{place}\t{tags}"
        for exon in range(50):
            yield (
                f'1\tsource\texon\t{place}\t{tags} transcript_id "T{exon}";' + ' tag "basic";' * 15
            )


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = written(folder / "phenotypes.tsv", phenotype_lines)
    ids, names = [f"s{person}" for person in range(PEOPLE)], [f"c{number}" for number in range(11)]
    compare(
        f"11 of {COLUMNS:,} columns for {PEOPLE:,} people",
        path,
        lambda: read_phenotypes(
            TraitOptions(pheno=path, traits=names[:1], covariates=names[1:]), SampleOptions(), ids
        ),
        usecols=["IID", *names],
    )
    path = written(folder / "p.tsv", p_value_lines)
    compare(f"{P_VALUES:,} p-values", path, lambda: read_table(path, header_has=["p"]).numbers("p"))
    path = written(folder / "genes.gtf", gtf_lines)
    compare(f"GTF of {GENES:,} genes", path, lambda: read_genes(path), header=None)
    path = written(folder / "sets.txt", set_lines)
    compare(f"{SET_VARIANTS:,} set members, indexed", path, lambda: read_sets(path), header=None)

    sets = read_sets(path)
    alleles = {"chrom": "1", "id": "rs1", "ref": "A", "alt": "G"}
    columns = {name: pa.repeat(value, BLOCK) for name, value in alleles.items()}
    labels = pa.table({**columns, "pos": 1_000_001 + 25 * np.arange(BLOCK)})
    print(
        f"matching {BLOCK:,} variants to them: {1000 * seconds(lambda: sets.match(labels)):.1f} ms"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
