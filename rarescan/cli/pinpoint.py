"""`rarescan pinpoint`."""

import warnings
from collections.abc import Iterator
from typing import Any

import click

import rarescan
from rarescan.cli.as_in_scan import as_in_scan
from rarescan.cli.convert import conversion_options
from rarescan.cli.formatting import format_dropped, format_table, format_trait
from rarescan.cli.options import execution_options
from rarescan.cli.summary import where_results_are

_AS_IN_SCAN = (
    "genotypes out overwrite report pheno traits covar covariates trait_type minus_nine transform "
    "keep remove condition genes sets region max_maf min_call_rate allow_filters annotations fdr"
)
_SHOWN = "chrom pos ref alt carriers cases pip bayes_factor relative_risk effect p local_fdr q"


@click.command(params=as_in_scan(_AS_IN_SCAN))
@click.option(
    "--locus",
    metavar="GENE,...",
    help="Use only these of --genes or --sets, or else of the annotations' genes.",
)
@click.option("--masks", metavar="MASK", help="Use only these variants, such as missense.")
@click.option("--prior", metavar="COLUMN,...", help="Annotations that may predict harm.")
@click.option(
    "--model",
    type=click.Choice(["two-group", "hierarchical", "ibmu"], case_sensitive=False),
    default="two-group",
    help="How effects are modelled. Only two-group controls the FDR on sparse data.",
)
@click.option(
    "--direction",
    type=click.Choice(["up", "down", "both"]),
    help="Which way two-group's effects go.  [default: up if the trait is binary, else both]",
)
@click.option(
    "--tau-scale",
    type=float,
    help="The scale of hierarchical's prior on tau, the effects' spread.  [default: 1]",
)
@click.option(
    "--fdr-method", help="How hierarchical gets q-values, such as bh or locfdr.  [default: bh]"
)
@click.option(
    "--iterations",
    type=int,
    help="The length of each chain.  [default: 2000 per variant, more if needed]",
)
@click.option(
    "--chains", type=int, help="Markov chains to run, for two-group and ibmu.  [default: 4]"
)
@click.option("--seed", type=int, default=0, help="Seeds the chains' random numbers.")
@conversion_options
@execution_options
def pinpoint(**options: Any) -> None:
    """Tell the harmful variants of a region or of genes from the neutral ones.

    GENOTYPES are stores, or VCF, BCF, VCF Zarr, bed or pgen files to convert first.
    """
    from rarescan.io.runs import RunFolder

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "trait ")  # the summary has them
        warnings.simplefilter("ignore", rarescan.FailedTraitWarning)
        rarescan.pinpoint(**options, progress=True)
    record = RunFolder.at(options["out"]).read_record()
    click.echo("\n".join(_lines(record)))
    click.echo(f"\nResults are in {where_results_are(options['out'])}")
    faults = list(record["failed_traits"].values()) + [
        f"the chains of trait {name!r} have not converged"
        for name, trait in record["traits"].items()
        if not trait.get("diagnostics", {}).get("converged", True)
    ]
    if faults:
        raise click.ClickException("\n".join(faults))


def _lines(record: dict[str, Any]) -> Iterator[str]:
    samples, variants, locus = record["samples"], record["variants"], record["locus"]
    used = f"{samples['cohort']:,} of {samples['genotyped']:,}"
    yield f"Samples: {used}.{format_dropped(samples['dropped'])}"
    where = ", ".join(locus) if len(locus) <= 5 else f"{len(locus):,} sets"
    where = "".join(filter(str.isprintable, where))
    yield f"Variants: {variants['kept']:,} in {where}.{format_dropped(variants['dropped'])}"
    for name, trait in record["traits"].items():
        yield f"\n{format_trait(name, trait)}"
        yield from (f"  {line}" for line in _findings(trait, record["settings"]))
        yield from (f"  Note: {message}" for message in trait["messages"])
        shown = [c for c in _SHOWN.split() if any(row.get(c) is not None for row in trait["top"])]
        for rows in trait["predictors"], [{c: row[c] for c in shown} for row in trait["top"]]:
            yield from ["", *format_table(rows)] if rows else []


def _findings(trait: dict[str, Any], settings: dict[str, Any]) -> Iterator[str]:
    yield f"{settings['model']}: {trait['discoveries']:,} variants with q <= {settings['fdr']:g}"
    if "harmful_share" in trait:
        yield f"Estimated share of variants with an effect: {trait['harmful_share']:.0%}"
    if "tau_squared" in trait:
        yield f"tau^2 is {trait['tau_squared']:.3g}. These q-values may be too small on sparse data"
    if "selected" in trait:
        yield (
            f"{trait['selected']:,} variants with a Bayes factor of at least "
            f"{trait['bayes_factor_threshold']}, which is no control of the FDR"
        )
        size, error = trait["log10_global_bayes_factor"], trait["log10_global_bayes_factor_error"]
        if trait["global_bayes_factor_is_lower_bound"]:
            yield f"Global Bayes factor: log10 {size:.0f} or more, as chains understate a huge one"
        else:
            yield f"Global Bayes factor: log10 {size:.2f}, with a Monte Carlo error of {error:.2f}"
    if chains := trait.get("diagnostics"):
        yield (
            f"{chains['chains']} chains of {chains['iterations']:,} iterations: R-hat "
            f"{chains['r_hat']:.3f}, {chains['effective_draws']:,.0f} effective draws, "
            f"largest error of a probability {chains['largest_error']:.3f}"
        )
