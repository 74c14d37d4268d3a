"""What a page is made of, and its HTML. Every string is escaped by the template."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

if TYPE_CHECKING:  # Matplotlib is slow to import, and a summary in the terminal needs none
    from rarescan.reports.figures.style import Figure


@dataclass(frozen=True)
class Column:
    label: str
    cells: Sequence[str]
    kind: str = "text"  # or "number", "signal", "share" (0 to 1, with a bar) or "prose"
    hint: str = ""
    links: Sequence[str] = ()  # for each cell, an anchor on the page or ""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    caption: str = ""

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    @property
    def filled(self) -> list[Column]:
        return [column for column in self.columns if any(column.cells)]


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str  # for those who cannot see it
    caption: str = ""
    width: int | None = None  # in the page's pixels

    @classmethod
    def of(cls, figure: "Figure", description: str, caption: str = "") -> "Picture":
        return cls(figure.as_png(), description, caption, figure.pixels_across)

    @property
    def source(self) -> str:
        return "data:image/png;base64," + b64encode(self.png).decode()


@dataclass(frozen=True)
class Group:
    blocks: Sequence["Block"]
    title: str = ""
    kind: str = "part"  # or "row" (side by side) or "fold" (closed until clicked)
    anchor: str = ""  # never made from a user's text


Block = str | Table | Picture | Group


class Finding(NamedTuple):
    """Something that looks wrong or, if not `serious`, that is worth knowing."""

    headline: str
    detail: str
    serious: bool = True


@dataclass(frozen=True)
class Page:
    command: str
    title: str
    version: str
    figures: Sequence[tuple[str, str]]  # headline numbers, and what they count
    sections: Sequence[Group]
    findings: Sequence[Finding] = field(default_factory=tuple)
    all_clear: str = ""  # said if no finding is serious

    def html(self) -> bytes:
        from rarescan.reports.figures.style import COLOURS

        template, script = _template_and_script()
        digest = b64encode(sha256(script.encode()).digest()).decode()
        text = template.render(page=self, colours=COLOURS, script=script, script_digest=digest)
        return text.encode(errors="replace")  # a file's name need not be valid Unicode


@cache
def _template_and_script() -> tuple[Template, str]:
    loader = PackageLoader("rarescan.reports")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests |= {
        kind.__name__: lambda block, kind=kind: isinstance(block, kind) for kind in (Table, Picture)
    }
    return environment.get_template("page.html"), loader.get_source(environment, "tables.js")[0]
