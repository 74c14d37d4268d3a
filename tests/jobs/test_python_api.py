import inspect
import logging
import re

import pandas as pd
import pytest
import xarray

import rarescan
from rarescan import InputError


def test_tables_and_lists_stand_for_files(scan, study, tmp_path):
    ids, sites = study.phenotypes["IID"], study.sites
    (tmp_path / "genes.bed").write_text("2\t999\t9000\tA\n10\t0\t40000\tB\n")
    (tmp_path / "keep.txt").write_text("\n".join(ids[50:]))
    (tmp_path / "remove.txt").write_text("\n".join(ids[-9:]))
    files = {name: next(tmp_path.glob(f"{name}.*")) for name in ("genes", "keep", "remove")}
    genes = pd.DataFrame({"Gene": ["A", "B"], "chrom": ["chr2", 10], "start": [1000, 1]})
    given = {"genes": genes.assign(end=[9000, 40000]), "keep": ids[50:], "remove": {*ids[-9:]}}
    assert scan(**given, out=tmp_path / "tables").equals(scan(**files))
    assert "person0" not in (tmp_path / "tables" / "run.json").read_text()

    listed = pd.DataFrame({"set": sites.index // 100, "variant": sites["id"]})
    listed.to_csv(tmp_path / "sets.txt", sep=" ", header=False, index=False)
    from_table = scan(sets=listed, out=tmp_path / "listed")
    assert from_table.equals(scan(sets=tmp_path / "sets.txt"))
    again = rarescan.rescore(tmp_path / "listed", out=tmp_path / "again", report=False)
    assert again["p"].to_numpy().ravel() == pytest.approx(from_table["p"].to_numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": pd.DataFrame({"chrom": [2], "start": [1], "end": [9]})}, "named set, gene or"),
        ({"sets": pd.DataFrame({"set": ["A"], "chrom": [2], "start": [1]})}, "'end'"),
        ({"sets": pd.DataFrame({"set": ["A", None], "variant": "rs1"})}, "row 2.*is no name"),
        ({"keep": ["nobody"]}, "the DataFrame: no sample ID"),
        ({"genes": {"A": (2, 1, 9)}}, "genes takes the path of a file, or a DataFrame"),
    ],
)
def test_a_wrong_table_is_named_with_its_fault(scan, options, message):
    with pytest.raises(InputError, match=message):
        scan(**options)


def test_results_stand_for_their_folder(scan, tmp_path):
    rows = scan(out=tmp_path / "run", weights="none,flat", tests="skat", windows="8:4")
    results = rarescan.load(tmp_path / "run")
    assert rarescan.fdr(results).q == pytest.approx(rows["q"].to_numpy())
    assert rarescan.explain(results, rows["set"][0]).trait == "height"
    assert len(rarescan.combine(results).combined) == results.sizes["set"]
    written = pd.read_csv(tmp_path / "run" / "signals.tsv", sep="\t")
    found = rarescan.signals(results)
    assert list(found) == list(written)
    assert found["pos"].tolist() == written["pos"].tolist() != []
    with pytest.raises(InputError, match="the Dataset that a run returned"):
        rarescan.signals(results.drop_attrs())


def test_a_notebook_sees_every_option():
    assert {"out", "pheno", "max_maf", "workers"} <= set(
        inspect.signature(rarescan.scan).parameters
    )


def test_results_behave_as_any_dataset(scan, tmp_path):
    options = {"traits": "height,skewed", "weights": "none,flat", "tests": "burden,single"}
    rows = scan(out=tmp_path / "run", windows="8:4", **options)
    results, keys = rarescan.load(tmp_path / "run"), ["trait", "set", "weights", "test"]
    frame = results.to_dataframe(keys)
    assert len(frame) == len(rows)
    assert frame["p"].to_numpy() == pytest.approx(rows.set_index(keys)["p"][frame.index].to_numpy())

    best = rows.loc[rows.query("trait == 'height'")["p"].idxmin()]
    found = results["p"].idxmin("weights").sel(trait="height", set=best["set"], test="burden")
    assert found.item() == best["weights"]

    results.to_netcdf(tmp_path / "results.nc")
    saved = xarray.load_dataset(tmp_path / "results.nc")
    for name in "p", "variant_p", "signal_pip", "significant_q":
        assert results[name].size
        assert saved[name].to_numpy() == pytest.approx(results[name].to_numpy(), nan_ok=True)

    one = results.sel(trait="skewed", weights="flat")
    assert one["variant_p"].variable.equals(results["variant_p"].sel(trait="skewed").variable)
    assert "variant_p" in results.with_all_tables().data_vars


def test_selections_keep_the_signals_of_their_own_traits(scan, study, tmp_path):
    people = study.phenotypes.assign(short=-study.phenotypes["height"])
    scan(out=tmp_path / "run", pheno=people, traits="height,short", tests="burden", windows="8:4")
    results = rarescan.load(tmp_path / "run")
    for name, table, column in ("signal", "signals", "pip"), ("significant", "significant", "q"):
        rows = pd.read_csv(tmp_path / "run" / f"{table}.tsv", sep="\t")
        assert set(rows["trait"]) == {"height", "short"}
        own = rows.query("trait == 'short'")[column].to_numpy()
        for one in results.sel(trait="short"), results.where(results.trait == "short", drop=True):
            assert one[f"{name}_{column}"].to_numpy() == pytest.approx(own, nan_ok=True)

    is_hit = results["q"] < 0.05
    results.where(is_hit).to_netcdf(tmp_path / "hits.nc")
    saved = xarray.load_dataset(tmp_path / "hits.nc")
    assert 0 < saved["p"].count() == is_hit.sum() < is_hit.size
    assert (saved["stratum"].to_numpy() == "all").tolist() == is_hit.to_numpy().tolist()
    assert saved["signal_pip"].size == results["signal_pip"].size


def test_each_step_is_logged_as_it_begins_and_with_its_time(scan, caplog):
    with caplog.at_level(logging.INFO, "rarescan"):
        scan(tests="burden")
    ends = (re.fullmatch(r"(.*): done in \d+\.\d s", message) for message in caplog.messages)
    steps = [end[1] for end in ends if end]
    assert set(steps) <= set(caplog.messages)
    for step in "Reading the inputs", "Fitting null models", "Testing", "Writing the results":
        assert any(each.startswith(step) for each in steps)
