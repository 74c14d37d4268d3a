import pyarrow as pa
import pytest

from rarescan.io.storage.files import written_whole
from rarescan.io.tables.writer import write_tsv


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@cmd", "-2+3", "+x", "-0.5", "-", 'a\t"b"\nc', "BRCA1"]
    write_tsv(tmp_path / "t.tsv", [pa.table({"=name": names, "p": [float("nan"), *[0.5] * 7]})])
    header, *rows = (line.split("\t") for line in (tmp_path / "t.tsv").read_text().splitlines())
    assert header == ["'=name", "p"]
    assert [row[0] for row in rows] == [
        "'=1+1",
        "'@cmd",
        "'-2+3",
        "'+x",
        "-0.5",
        "-",
        "a 'b' c",
        "BRCA1",
    ]
    assert [row[1] for row in rows[:2]] == ["", "0.5"]


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    (tmp_path / "t").write_text("earlier")
    with pytest.raises(OSError, match="full"), written_whole(tmp_path / "t") as file:
        file.write(b"half")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t", "earlier")]
