import errno
import os

import pytest

from rarescan.jobs.execution.queue import _private_folder


def test_keys_that_cannot_be_deleted_are_reported(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match=r"Permission denied.*key\.pem"),
        _private_folder(tmp_path) as folder,
    ):
        (folder / "key.pem").write_text("made up")
        patch.setattr(os, "unlink", refuse)
