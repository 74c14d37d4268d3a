import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import cloudpickle
import dask
import pytest
from distributed import Client, LocalCluster, Security

import rarescan
from rarescan.build import build_id
from rarescan.errors import InputError
from rarescan.jobs.execution import ClusterError, connection, open_executor, remote
from rarescan.options.commands import ExecutionOptions

cloudpickle.register_pickle_by_value(sys.modules[__name__])

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
IN_PROCESS = LOOPBACK | {
    "n_workers": 1,
    "threads_per_worker": 2,
    "processes": False,
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture
def client():
    with LocalCluster(protocol="tcp", **IN_PROCESS) as cluster, Client(cluster) as client:
        yield client


class Shared:
    """Leaves a line in a file each time that it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __setstate__(self, state):
        self.__dict__ = state
        with self.path.open("a") as file:
            file.write(f"{os.getpid()}\n")

    def __call__(self, item):
        return item


def fail_early(folder, number):
    (folder / f"started{number}").touch()
    time.sleep(0.05 if number == 1 else 0.5)
    if number == 1:
        raise InputError("line 7 is wrong")
    (folder / f"ended{number}").touch()


def test_options_that_conflict_are_refused():
    for options, message in [
        ({"workers": 2, "cluster": "c.toml"}, "--workers and --cluster cannot"),
        ({"workers": 0}, "at least 1"),
        ({"tls": ("a", "b", "c")}, "--tls needs"),
        ({"scheduler": 8786}, "must be an address"),
        ({"scheduler": "tls://127.0.0.1:1"}, "give --tls"),
        ({"scheduler": "127.0.0.1:1", "tls": ("a", "b", "c")}, "a is not a file"),
        ({"scheduler": "127.0.0.1:1", "tls": [__file__] * 3}, "in PEM"),
        ({"scheduler": __file__}, "not a file that dask scheduler"),
    ]:
        with pytest.raises(InputError, match=message), open_executor(ExecutionOptions(**options)):
            pass


def test_threads_do_not_import_distributed():
    code = (
        "import sys; from rarescan.jobs.execution import open_executor\n"
        "with open_executor() as executor: print(executor.map(abs, [-1], ''))\n"
        "print('distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"[1]", b"False"]


def test_the_current_client_is_used_and_left_open(client):
    with open_executor() as executor:
        assert executor.client is client
        assert executor.workers == 2
        # Dask would take the last two for a task and a key.
        items = [None, [1, 2], (len, "ab"), {"a": ("task", 0)}]
        assert executor.map(lambda item: item, items, "") == items
        assert executor.map(abs, [], "") == []
    assert client.submit(abs, -1).result() == 1
    with open_executor(ExecutionOptions(workers=1)) as executor:
        assert executor.client is None


def test_a_job_inside_a_task_uses_threads(client):
    def job():
        with open_executor() as executor:
            return executor.client is None

    assert client.submit(job).result()


def test_a_long_map_is_sent_in_parts_and_leaves_nothing(client, tmp_path, monkeypatch, until):
    monkeypatch.setattr(remote, "_LEAST_WINDOW", 20)
    tasks, held = client.cluster.scheduler.tasks, []
    with open_executor(ExecutionOptions(scheduler=client)) as executor:
        found = executor._map(
            Shared(tmp_path / "loads"), range(300), lambda: held.append(len(tasks))
        )
    assert found == list(range(300))
    assert len((tmp_path / "loads").read_text().split()) == 1
    assert max(held) < 60
    until(lambda: not tasks)


@pytest.mark.parametrize("place", ["threads", "cluster"])
def test_an_error_stops_the_map_and_nothing_runs_after(place, request, tmp_path):
    options = (
        {"workers": 2} if place == "threads" else {"scheduler": request.getfixturevalue("client")}
    )

    def task(number, order=iter(range(200))):  # noqa: B008
        return fail_early(tmp_path, next(order))

    with (
        open_executor(ExecutionOptions(**options)) as executor,
        pytest.raises(InputError) as raised,
    ):
        executor.map(task, range(200), "")
    assert str(raised.value) == "line 7 is wrong"
    assert {path.name for path in tmp_path.iterdir()} == {"started0", "started1", "ended0"}


def write_tls(folder):
    made = Security.temporary()
    folder.mkdir()
    (folder / "cert").write_text(made.tls_ca_file)
    (folder / "key").write_text(made.tls_client_key)
    return folder / "cert", folder / "cert", folder / "key"


@pytest.fixture
def tls(tmp_path):
    files = write_tls(tmp_path / "ours")
    security = connection.read_tls(files)
    with LocalCluster(protocol="tls", security=security, **IN_PROCESS) as cluster:
        yield cluster.scheduler_address, files


def test_tls_from_the_option_or_from_dask_config(tls):
    address, (ca, cert, key) = tls
    with open_executor(
        ExecutionOptions(scheduler=address.removeprefix("tls://"), tls=(ca, cert, key))
    ) as executor:
        assert executor.map(abs, [-1], "") == [1]
    config = {"ca-file": str(ca), "client.cert": str(cert), "client.key": str(key)}
    with (
        dask.config.set({f"distributed.comm.tls.{name}": path for name, path in config.items()}),
        open_executor(ExecutionOptions(scheduler=address)) as executor,
    ):
        assert executor.map(abs, [-1], "") == [1]


def test_tls_failures_are_explained(tls, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    address, ours = tls
    other = write_tls(tmp_path / "other")
    for options, message in [
        ({"scheduler": address, "tls": other}, "TLS failed"),
        ({"scheduler": address, "tls": (ours[0], *other[1:])}, "certificate"),
        ({"scheduler": address.replace("tls", "tcp")}, "If it uses TLS"),
        ({"scheduler": address.replace("tls", "tcp"), "tls": ours}, "not a tls:// address"),
    ]:
        with pytest.raises(InputError, match=message), open_executor(ExecutionOptions(**options)):
            pass


def test_workers_of_another_build_never_open_a_task(processes, tmp_path):
    edited, without = tmp_path / "edited", tmp_path / "without"
    only_sources = shutil.ignore_patterns("__pycache__", "demo_data")
    shutil.copytree(Path(rarescan.__file__).parent, edited / "rarescan", ignore=only_sources)
    with (edited / "rarescan" / "errors.py").open("a") as file:
        file.write("# edited\n")
    without.mkdir()
    (without / "rarescan.py").write_text("raise ModuleNotFoundError('no rarescan')")
    processes.scheduler()
    for cwd, message in (edited, r"has rarescan 0\."), (without, "has no rarescan"):
        with open_executor(ExecutionOptions(scheduler=processes.file)) as executor:
            worker = processes.worker(cwd)  # joins late
            with pytest.raises(ClusterError, match=message) as raised:
                executor.map(Shared(tmp_path / "loads"), range(5), "")
            assert build_id() in str(raised.value)
            with (
                pytest.raises(ClusterError, match=message),
                open_executor(ExecutionOptions(scheduler=processes.file)),
            ):
                pass
            worker.kill()
            while executor.client.nthreads():
                time.sleep(0.05)
    assert not (tmp_path / "loads").exists()


def die_once(marker, number):
    if number == 20 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def test_lost_workers_and_a_lost_scheduler(processes, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    scheduler = processes.scheduler()
    processes.worker(), processes.worker()
    with open_executor(ExecutionOptions(scheduler=processes.address)) as executor:
        executor.client.wait_for_workers(2)
        task = partial(die_once, tmp_path / "died")
        assert executor.map(task, range(50), "") == list(range(50))
        assert (tmp_path / "died").exists()

        processes.worker()
        with pytest.raises(ClusterError, match=r"(?s)2 workers died.*Repeat the command"):
            executor.map(os._exit, [1], "")

        capfd.readouterr()
        executor.wait_seconds = 0.3
        with pytest.raises(ClusterError, match="gave up after waiting"):
            executor.map(abs, [1], "")
        assert "Waiting up to" in capfd.readouterr().err

        executor.wait_seconds = 60
        threading.Timer(0.3, scheduler.kill).start()
        for _ in "during a map", "before one":
            with pytest.raises(ClusterError, match="lost the Dask scheduler"):
                executor.map(abs, [1], "")
    assert "Traceback" not in capfd.readouterr().err


def test_a_scheduler_that_stops_answering_is_lost(processes, monkeypatch):
    monkeypatch.setattr(remote, "ANSWER_SECONDS", 0.5)
    scheduler = processes.scheduler()
    with open_executor(ExecutionOptions(scheduler=processes.address)) as executor:
        scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(ClusterError, match="lost the Dask scheduler"):
            executor.map(abs, [1], "")
        scheduler.kill()
