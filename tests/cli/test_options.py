"""Nothing that a user types is dropped."""

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rarescan
from rarescan import InputError
from rarescan.cli import main
from rarescan.options.scan import TESTS, ScanSettings
from rarescan.scanner.association import catalogue

COMMANDS = {
    name: command
    for name, command in (main.commands | main.commands["batch"].commands).items()
    if name != "batch"
}


@pytest.fixture
def scan_command(study_folder, tmp_path):
    """Returns the command's result, and sets.tsv if there is one."""

    def run(*words, genotypes="cohort.vcz"):
        out = tmp_path / f"run{len(list(tmp_path.glob('run*')))}"
        common = ["scan", study_folder / genotypes, "--pheno", study_folder / "phenotypes.tsv"]
        words = [*common, "--traits", "height", "--no-report", "--out", out, *words]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        return result, pd.read_csv(out / "sets.tsv", sep="\t") if result.exit_code == 0 else None

    return run


def test_repeated_lists_add_up(scan_command):
    _, together = scan_command("--covariates", "age,pc", "--tests", "skat,burden")
    _, apart = scan_command(
        *("--covariates", "age", "--covariates", "pc", "--tests", "skat", "--tests", "burden")
    )
    assert apart.equals(together)
    assert not scan_command("--covariates", "pc", "--tests", "skat,burden")[1].equals(together)


@pytest.mark.parametrize(("option", "left"), [("--remove", -5), ("--keep", 5)])
def test_repeated_files_of_ids_add_up(scan_command, study, tmp_path, option, left):
    ids = study.phenotypes["IID"]
    parts = [ids[:2], ids[2:5]] if left < 0 else [ids[:200], ids[200:-left]]
    for name, part in zip("ab", parts, strict=True):
        (tmp_path / name).write_text("\n".join(part))
    result, _ = scan_command(option, tmp_path / "a", option, tmp_path / "b")
    assert f"Samples: {len(ids) - 5} of {len(ids)}" in result.output


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_adds_up_or_refuses_a_second_value(name):
    command = COMMANDS[name]
    for option in (each for each in command.params if isinstance(each, click.Option)):
        choices = (option.metavar or "").strip("[]").split("|")
        first, second = choices[:2] if len(choices) > 1 else ("2", "3")
        words = [option.opts[0], *[first] * option.nargs, option.opts[0], *[second] * option.nargs]
        if option.is_flag and not option.secondary_opts:
            continue
        if option.is_flag:
            words = option.opts + option.secondary_opts
        context = click.Context(command)
        parsed = command.make_parser(context).parse_args(words)[0]
        try:
            value = option.process_value(context, parsed[option.name])
        except InputError as error:
            assert option.opts[0] in str(error)
        else:
            assert value in (f"{first},{second}", (first, second))


def test_a_value_may_be_repeated_only_with_itself(scan_command):
    assert scan_command("--max-maf", "0.02", "--max-maf", ".020")[0].exit_code == 0
    refused, _ = scan_command("--max-maf", "0.02", "--max-maf", "0.03")
    assert refused.exit_code == 1
    assert "--max-maf takes one value, and was given as '0.02' and then as '0.03'" in refused.output


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("AGE,PC{1:3}", "AGE PC1 PC2 PC3"),
        (["pc{9..11}_std", "AGE"], "pc9_std pc10_std pc11_std AGE"),
        ("PC{08:10},PC09", "PC08 PC09 PC10"),
    ],
)
def test_ranges_of_columns(typed, meant):
    assert ScanSettings(covariates=typed).covariates == tuple(meant.split())


def test_a_range_must_count_upwards():
    with pytest.raises(InputError, match=r"--covariates: PC\{3:1\} must count upwards"):
        ScanSettings(covariates="PC{3:1}")


def test_a_bin_above_the_limit_raises_it(scan_command, study, tmp_path):
    bins = "--maf-bins", "0.005,0.4", "--tests", "burden", "--windows", "999"
    _, raised = scan_command(*bins)
    assert raised.equals(scan_command(*bins, "--max-maf", "0.4")[1])
    frequencies = np.nanmean(study.genotypes, axis=0) / 2
    in_the_bin = raised.query("weights == 'maf0.4'")["n_variants"].sum()
    assert in_the_bin == np.sum(np.minimum(frequencies, 1 - frequencies) < 0.4)
    scan_command("--tests", "burden")
    refused, _ = scan_command(*bins, "--max-maf", "0.01")
    assert "--maf-bins 0.4 is above --max-maf 0.01" in refused.output
    with pytest.raises(InputError, match=r"holds only variants with a MAF below 0\.01"):
        rarescan.rescore(tmp_path / "run2", maf_bins="0.05", out=tmp_path / "again")


@pytest.mark.parametrize(
    "option",
    [
        "covar",
        "keep",
        "remove",
        "extract",
        "exclude",
        "genes",
        "sets",
        "annotations",
        "loco",
        "masks",
        "strata",
        "condition",
    ],
)
def test_every_path_is_checked_before_conversion(scan_command, monkeypatch, option):
    def converts(*_, **__):
        pytest.fail("the conversion began")

    monkeypatch.setattr("rarescan.jobs.convert.convert_files", converts)
    result, _ = scan_command(f"--{option}", "folder/absent.bed", genotypes="cohort.vcf")
    assert result.exit_code == 1
    assert "absent.bed" in result.output


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match=r"no option 'max_mat'.* Did you mean max_maf"):
        rarescan.scan("cohort.vcz", max_mat=0.1)


def test_the_option_names_every_test():
    assert tuple(catalogue.TESTS) == TESTS
