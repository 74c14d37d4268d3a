import gzip
import zipfile

import numpy as np
import pytest

from rarescan.io.phenotypes.samples import read_sample_list
from rarescan.io.tables import read_table
from rarescan.io.tables.text import read_text

SCHEMA = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
TEXT = "IID\tGröße\r\nZoë\t1.5\r\nŠime\t2\r\n"


def write_workbook(path, *sheets):
    """The least that makes an .xlsx. Each sheet is its state, and its rows from the second on."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return "<c/>" if value is None else f"<c><v>{value}</v></c>"

    listed = links = ""
    with zipfile.ZipFile(path, "w") as book:
        for n, (state, rows) in enumerate(sheets):
            listed += f'<sheet name="s{n}" state="{state}" r:id="r{n}"/>'
            links += (
                f'<Relationship Id="r{n}" Type="{SCHEMA}/worksheet" Target="worksheets/{n}.xml"/>'
            )
            data = "".join(
                f'<row r="{at}">{"".join(map(cell, row))}</row>' for at, row in enumerate(rows, 2)
            )
            book.writestr(
                f"xl/worksheets/{n}.xml", f"<worksheet><sheetData>{data}</sheetData></worksheet>"
            )
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{SCHEMA}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="r" Type="{SCHEMA}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(tmp_path, encoding, pack):
    path = tmp_path / "table.txt"
    path.write_bytes(pack(("\ufeff" * ("16" in encoding) + TEXT).encode(encoding)))
    table = read_table(path, header_has=["IID"])
    assert table.text("IID").to_pylist() == ["Zoë", "Šime"]
    assert table.numbers("größe").tolist() == [1.5, 2]
    assert read_sample_list(path, ["x", "Šime"]).tolist() == [1]
    for size in range(4, 40):
        assert b"".join(read_text(path, size)).decode() == TEXT


def test_the_first_accent_may_come_late(tmp_path):
    path = tmp_path / "table.txt"
    path.write_bytes(("IID\tx\n" + "a\t1\n" * 50 + "José").encode("cp1252"))
    assert b"".join(read_text(path, 16)).decode().endswith("\nJosé")


def test_a_workbooks_first_visible_sheet_is_read(tmp_path):
    rows = [["Export"], ["IID", "x", "note"], [1000012, 1e-9, 'a "b"'], ["007", None, "c\td"]]
    sheets = ("hidden", [["IID", "x"], [1, 1]]), ("visible", []), ("visible", rows)
    path = write_workbook(tmp_path / "table.xlsx", *sheets)
    table = read_table(path, header_has=["IID"])
    assert table.text("IID").to_pylist() == ["1000012", "007"]
    np.testing.assert_array_equal(table.numbers("x"), [1e-9, np.nan])
    assert table.text("note").to_pylist() == ['a "b"', "c\td"]
    assert table.lines.tolist() == [4, 5]
    assert read_sample_list(path, ["7", "007", "1000012"]).tolist() == [1, 2]
