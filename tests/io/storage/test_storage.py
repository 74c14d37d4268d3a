import errno
import os
from pathlib import Path

import pytest

from rarescan import InputError
from rarescan.io.storage.files import lies_in, locate, remove, written_whole


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/a", "https://host/a.vcf?X-Amz-Signature=hunter2"]
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(InputError, match="credentials in the environment") as refused:
        locate(url)
    assert "hunter2" not in str(refused.value)


def test_places_are_paths_or_urls(tmp_path):
    assert locate(f"file://{tmp_path}") == locate(".", tmp_path) == tmp_path
    assert str(locate("b.tsv", locate("s3://bucket/a/"))) == "s3://bucket/a/b.tsv"
    assert locate(tmp_path, locate("s3://bucket")) == tmp_path
    assert lies_in(locate("s3://bucket/run/x"), locate("s3://bucket/run"))
    assert not lies_in(locate("s3://bucket/run2"), locate("s3://bucket/run"))
    with pytest.raises(InputError, match="cannot use nonesuch:// URLs"):
        locate("nonesuch://a/b").exists()


def test_a_full_disk_is_named_by_the_file_being_written(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space.*sets\.tsv'"),
        written_whole(tmp_path / "sets.tsv"),
    ):
        raise OSError(28, "No space left on device")
    assert not list(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("~/run") == tmp_path / "run"


@pytest.mark.parametrize("url", [Path("s3://bucket/run"), "S3://bucket/run", "s3://", "gs:/b"])
def test_a_mistyped_url_is_not_taken_for_a_local_folder(url):
    with pytest.raises(InputError, match="mistyped"):
        locate(url)


def fail_to_delete(monkeypatch, name, code):
    """Permissions would not stop root, who often runs the tests."""
    unlink = os.unlink

    def failing(path, **options):
        if os.path.basename(path) == name:
            raise OSError(code, os.strerror(code), name)
        unlink(path, **options)

    monkeypatch.setattr(os, "unlink", failing)


@pytest.mark.parametrize("code", [errno.EACCES, errno.EPERM, errno.EROFS, errno.EIO])
def test_a_file_that_stays_in_a_deleted_folder_is_named(tmp_path, monkeypatch, code):
    (tmp_path / "p").mkdir()
    (tmp_path / "p" / "chunk").touch()
    fail_to_delete(monkeypatch, "chunk", code)
    with pytest.raises(OSError, match=os.strerror(code)) as refused:
        remove(tmp_path)
    assert refused.value.filename == str(tmp_path / "p" / "chunk")


@pytest.mark.parametrize(("name", "code"), [("piece", errno.ENOENT), (".nfs0001", errno.EBUSY)])
def test_another_task_in_a_deleted_folder_is_no_fault(tmp_path, monkeypatch, name, code):
    (tmp_path / name).touch()
    (tmp_path / "other").touch()
    fail_to_delete(monkeypatch, name, code)
    remove(tmp_path)
    assert os.listdir(tmp_path) == [name]
