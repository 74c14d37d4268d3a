"""The one scheme by which commands claim an output folder."""

import errno
import os

import pytest

from rarescan import InputError
from rarescan.io.storage.claim import check_is_ours_or_empty, claimed, staged_files


def folder_with(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("earlier")
    return folder


@pytest.mark.parametrize(
    "names", [[], ["state/marker", "notes"], ["state/.marker.0f.part"], ["store/chunk"]]
)
def test_a_new_marked_or_half_claimed_folder_is_ours(tmp_path, names):
    check_is_ours_or_empty(
        folder_with(tmp_path / "out", *names), "a run", "state/marker", ["store"]
    )


@pytest.mark.parametrize("name", ["notes", "state", "state/notes", "download.part", ".zgroup"])
def test_any_other_folder_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"not a run, such as {name.partition('/')[0]}"):
        check_is_ours_or_empty(folder_with(tmp_path, name), "a run", "state/marker")


@pytest.mark.parametrize(("fault", "stays"), [(InputError, False), (OSError, True)])
def test_only_bad_input_undoes_the_work(tmp_path, fault, stays):
    out = tmp_path / "out"
    with pytest.raises(fault), claimed(out, undo=(out / "work").unlink):
        folder_with(out, "work")
        raise fault("failed")
    assert out.exists() == stays


def test_staged_files_replace_earlier_ones_only_on_request_and_success(tmp_path):
    folder_with(tmp_path, "a", "b", "notes")
    with (
        pytest.raises(InputError, match="--overwrite"),
        staged_files(tmp_path, ["a"], overwrite=False),
    ):
        pass
    with pytest.raises(OSError), staged_files(tmp_path, ["a", "b"], overwrite=True) as draft:
        (draft / "a").write_text("new")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert {file.read_text() for file in tmp_path.iterdir()} == {"earlier"}
    with staged_files(tmp_path, ["a", "b"], overwrite=True) as draft:
        (draft / "a").write_text("new")
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {"a": "new", "notes": "earlier"}
