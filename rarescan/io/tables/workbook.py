"""An Excel or OpenDocument workbook as tab-separated text, so that one reader serves both."""

import csv
import io
from collections.abc import Iterator
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rarescan.errors import InputError
from rarescan.io.storage.files import PathOrUrl

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .xlsb and .ods; then .xls


def workbook_as_text(path: PathOrUrl, file: IO[bytes]) -> Iterator[bytes]:
    """Yield a line for each row of the first visible sheet that has any cells."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = (
            book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        )
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except CalamineError as error:
        raise InputError(
            f"{path}: this is a zip file, or a workbook that cannot be read ({error}). "
            "Unpack it, or save it as CSV"
        ) from None
    if sheet is None or sheet.start is None:
        return
    yield b"\n" * sheet.start[0]  # so that a line's number is its row's
    for row in sheet.to_python():
        line = io.StringIO()
        # A workbook holds every number as a float, and the ID 12 must not become 12.0.
        cells = (str(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row)
        csv.writer(line, delimiter="\t", lineterminator="\n").writerow(cells)
        yield line.getvalue().encode()
