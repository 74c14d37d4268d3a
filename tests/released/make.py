"""Writes study.tar.gz: made-up inputs, and a store and runs in the released formats.

Run it with commit 75d8dcf installed, and never with a later one, since the archive stands for what
users already have. Runs record absolute paths, so give a new folder with a neutral name:

    python tests/released/make.py /data/study
"""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd

PEOPLE, GENES_PER_CHROMOSOME, VARIANTS_PER_GENE = 500, 4, 12
CHROMOSOMES = ("1", "2", "X")
FIRST_POSITION = 5_000_000  # beyond X's pseudo-autosomal region
CAUSAL = {"LDL": (3, 2.5), "DISEASE": (29, 4.0)}  # the variant's row, and its effect
COMMON = 8

TRAITS = "--pheno phenotypes.tsv --traits LDL,DISEASE --covariates AGE,SEX"
ANNOTATED = "--annotations annotations.tsv"
COMMANDS = (
    "convert cohort.vcf --out cohort.vcz",
    f"scan cohort.vcz {TRAITS} --windows 12:6 --tests skat,vt,single --out windows",
    f"scan cohort.vcf {TRAITS} --genes genes.bed {ANNOTATED} --masks lof+missense"
    " --weights none,polyphen --strata damaging --out genes",
    f"scan cohort.vcz {TRAITS} --genes genes.bed --loco step1_pred.list --out loco",
    f"rescore windows {ANNOTATED} --weights none,polyphen --out rescored",
    f"pinpoint cohort.vcz {TRAITS} --genes genes.bed --locus GENE1_1,GENE1_3 --out pinpoint",
)


def draw_sites(rng):
    rows = [
        (chrom, FIRST_POSITION + 10_000 * gene + 100 * variant, "A", "G", f"GENE{chrom}_{gene}")
        for chrom in CHROMOSOMES
        for gene in range(1, GENES_PER_CHROMOSOME + 1)
        for variant in range(VARIANTS_PER_GENE)
    ]
    sites = pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt", "gene"])
    kinds = ["stop_gained", "missense_variant", "missense_variant", "synonymous_variant"]
    sites["consequence"] = rng.choice(kinds, len(sites))
    sites.loc[[row for row, _ in CAUSAL.values()], "consequence"] = "missense_variant"
    scores = pd.Series(rng.random(len(sites)).round(3))
    sites["PolyPhen"] = scores.where(sites["consequence"] == "missense_variant")
    sites["CADD"] = rng.uniform(1, 40, len(sites)).round(1)
    return sites


def draw_genotypes(sites, rng):
    carriers = np.where(sites["chrom"] == "X", *rng.integers(1, [[7], [9]], (2, len(sites))))
    carriers[[row for row, _ in CAUSAL.values()]] = 9
    genotypes = np.array([rng.permutation(PEOPLE) < count for count in carriers], dtype=int)
    genotypes[COMMON] = rng.binomial(2, 0.3, PEOPLE)
    return genotypes


def draw_people(genotypes, rng):
    age, is_male = rng.integers(40, 70, PEOPLE), rng.random(PEOPLE) < 0.5
    genetic = {trait: effect * genotypes[row] for trait, (row, effect) in CAUSAL.items()}
    ldl = 0.02 * age + genetic["LDL"] + 0.6 * genotypes[COMMON] + rng.normal(size=PEOPLE)
    liability = -2.2 + 0.3 * is_male + genetic["DISEASE"] + rng.logistic(size=PEOPLE)
    columns = {"IID": [f"S{number:03}" for number in range(PEOPLE)], "AGE": age}
    columns |= {"SEX": np.where(is_male, "M", "F"), "LDL": ldl.round(3)}
    return pd.DataFrame(columns | {"DISEASE": (liability > 0).astype(int)})


def write_vcf(path, sites, genotypes, people, rng):
    """Males are haploid on X, and the only missing calls are in the last gene of chromosome 2."""
    fixed = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    lines = ["##fileformat=VCFv4.2", *(f"##contig=<ID={chrom}>" for chrom in CHROMOSOMES)]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
    lines.append("\t".join([*fixed, *people["IID"]]))
    for site, counts in zip(sites.itertuples(), genotypes, strict=True):
        calls = np.array(["0/0", "0/1", "1/1"])[counts]
        if site.chrom == "X":
            calls = np.where(people["SEX"] == "M", counts.astype(str), calls)
        if site.gene == "GENE2_4":
            calls[rng.choice(PEOPLE, 5, replace=False)] = "./."
        start = [site.chrom, str(site.pos), f"v{site.Index}", site.ref, site.alt]
        lines.append("\t".join([*start, ".", "PASS", ".", "GT", *calls]))
    path.write_text("\n".join([*lines, ""]))


def write_loco(folder, people, rng):
    for trait in CAUSAL:
        predictions = pd.DataFrame(
            rng.normal(0, 0.1, (3, PEOPLE)).round(3),
            index=pd.Index([1, 2, 23], name="FID_IID"),
            columns=people["IID"] + "_" + people["IID"],
        )
        predictions.to_csv(folder / f"{trait}.loco", sep=" ")
    (folder / "step1_pred.list").write_text("".join(f"{t} {t}.loco\n" for t in CAUSAL))


def write_inputs(folder):
    rng = np.random.default_rng(0)
    sites = draw_sites(rng)
    genotypes = draw_genotypes(sites, rng)
    people = draw_people(genotypes, rng)
    write_vcf(folder / "cohort.vcf", sites, genotypes, people, rng)
    write_loco(folder, people, rng)
    truth = sites.iloc[[row for row, _ in CAUSAL.values()], :5].assign(trait=list(CAUSAL))
    for name, table in {"phenotypes": people, "annotations": sites, "truth": truth}.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False, na_rep="NA")
    with (folder / "genes.bed").open("w") as bed:
        for (chrom, gene), positions in sites.groupby(["chrom", "gene"])["pos"]:
            print(chrom, positions.min() - 1, positions.max(), gene, sep="\t", file=bed)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(folder):
    folder.mkdir(parents=True)
    write_inputs(folder)
    for command in COMMANDS:
        no_report = [] if command.startswith("convert") else ["--no-report"]  # to stay small
        words = [sys.executable, "-m", "rarescan", *command.split(), *no_report]
        subprocess.run(words, cwd=folder, check=True)
    with tarfile.open(Path(__file__).with_name("study.tar.gz"), "w:gz") as archive:
        archive.add(folder, "study", filter=without_owner)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
