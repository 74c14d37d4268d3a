"""Writes several files into a folder, all of them or none."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rarescan.errors import InputError
from rarescan.io.storage.files import Location, copy_file, remove_files, unless_left_empty


@contextmanager
def staged_files(folder: Location, names: Collection[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a draft folder, whose files replace `names` in `folder` if all goes well."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. --out takes a folder")
    present = [name for name in names if (folder / name).exists()]
    if present and not overwrite:
        raise InputError(
            f"{folder / present[0]} exists. Choose another folder, or give --overwrite"
        )
    beside = folder if isinstance(folder, Path) else None
    with unless_left_empty(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=beside) as draft:
            yield Path(draft)
            remove_files(folder, present)
            for path in list(Path(draft).iterdir()):
                if beside:
                    path.rename(beside / path.name)
                else:
                    copy_file(path, folder / path.name)
