"""Files without a header, as the words of each line."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarescan.errors import InputError
from rarescan.io.storage.files import PathOrUrl
from rarescan.io.tables import Table
from rarescan.io.tables.arrays import first_true
from rarescan.io.tables.table import Columns
from rarescan.io.tables.text import BLOCK_BYTES, Lines, read_lines
from rarescan.scanner.ragged import expand_ranges, owners_of, starts_of

SPREADSHEET_ERROR = r'^"?#(REF!|N/A|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)'


def content_lines(path: PathOrUrl, size: int = BLOCK_BYTES) -> Iterator[Lines]:
    """Yield lines without comments and browser settings, up to GFF3's `##FASTA`."""
    for lines in read_lines(path, size):
        end = first_true(pc.starts_with(lines.text, "##FASTA"))
        if end is not None:
            lines = Lines(lines.text[:end], lines.numbers[:end])
        kept = lines.without(SPREADSHEET_ERROR, b'"#')
        if len(kept.numbers) < len(lines.numbers):
            line = np.setdiff1d(lines.numbers, kept.numbers)[0]
            raise InputError(f"{path}, line {line}: it starts with a spreadsheet's error")
        yield lines.without(r'^"?(#|```|track\s.*=|browser\s|track$)', b'"#`tb')
        if end is not None:
            return


@dataclass(frozen=True)
class Words:
    """Line i has the words `flat[starts[i]:starts[i + 1]]`."""

    source: str
    flat: pa.Array
    starts: NDArray[np.int64]
    lines: NDArray[np.int64]

    @staticmethod
    def split(source: PathOrUrl, lines: Lines, separators: str = " \t,") -> "Words":
        """Split at runs of any of the separators, and drop quotes."""
        text = lines.text
        present = text.buffers()[2].to_pybytes() if len(text) else b""
        used = [mark for mark in separators if mark.encode() in present] or [separators[0]]
        for mark, replacement in {'"': "", **dict.fromkeys(used[1:], used[0])}.items():
            if mark.encode() in present:
                text = pc.replace_substring(text, mark, replacement)
        lists = pc.split_pattern(text, used[0])
        flat = pc.ascii_trim_whitespace(lists.flatten())
        filled = np.asarray(pc.binary_length(flat)) > 0
        starts = starts_of(filled.view(np.uint8))[np.asarray(lists.offsets)]
        return Words(
            str(source), flat if filled.all() else flat.filter(filled), starts, lines.numbers
        )

    @property
    def widths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def take(self, rows: NDArray[np.integer]) -> "Words":
        starts, words = expand_ranges(self.starts[rows], self.starts[rows + 1])
        return Words(self.source, self.flat.take(words), starts, self.lines[rows])

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        row = first_true(wrong)
        if row is not None:
            raise InputError(f"{self.source}, line {self.lines[row]}: {problem}")

    def table(self, layout: str, **positions: int) -> Table:
        """The words at these positions of each line, as named columns."""
        self.refuse(self.widths <= max(positions.values()), f"too few values for {layout}")
        cells = {name: self.flat.take(self.starts[:-1] + at) for name, at in positions.items()}
        return Table(Columns(self.source, tuple(cells)), pa.table(cells), self.lines)

    def tails(self, first: int, name: str) -> Table:
        """A row for each word from position `first` on, beside its line's first word, `set`."""
        stop = self.starts[1:]
        starts, words = expand_ranges(np.minimum(self.starts[:-1] + first, stop), stop)
        rows = owners_of(starts)
        cells = pa.table({"set": self.flat.take(self.starts[rows]), name: self.flat.take(words)})
        return Table(Columns(self.source, ("set", name)), cells, self.lines[rows])
