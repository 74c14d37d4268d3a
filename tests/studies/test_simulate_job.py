from click.testing import CliRunner

import rarescan
from rarescan.cli import main


def test_the_command_and_the_function_make_the_same_cohort(tmp_path):
    command = ["simulate", "--people", "20", "--megabases", "0.2", "--siblings", "0.2"]
    done = CliRunner().invoke(main, [*command, "--out", str(tmp_path / "a")])
    counts = rarescan.simulate(people=20, megabases=0.2, siblings=0.2, out=tmp_path / "b")
    assert f"20 people, {counts.sites:,} sites" in done.output
    assert len(list((tmp_path / "a").iterdir())) == 3
    for name in ("genes.bed", "annotations.tsv", "cohort.vcf.gz"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


def test_existing_files_are_replaced_only_on_request(tmp_path):
    (tmp_path / "genes.bed").write_text("mine")
    (tmp_path / "notes.txt").write_text("mine")
    command = ["simulate", "--people", "2", "--megabases", "0.001", "--out", str(tmp_path)]
    assert "genes.bed exists" in CliRunner().invoke(main, command).output
    assert (tmp_path / "genes.bed").read_text() == "mine"
    assert CliRunner().invoke(main, [*command, "--overwrite"]).exit_code == 0
    assert (tmp_path / "genes.bed").read_text().startswith("1\t")
    assert (tmp_path / "notes.txt").read_text() == "mine"
