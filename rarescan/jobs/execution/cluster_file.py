"""The TOML file of `--cluster`, and the dask-jobqueue jobs that it describes."""

import inspect
import ipaddress
import shlex
import signal
import socket
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta
from distributed import Security
from distributed.utils import get_ip_interface

from rarescan.errors import InputError
from rarescan.io.storage.config import Config
from rarescan.io.storage.files import PathOrUrl, locate
from rarescan.options.base import File, Options, Texts, option

KINDS = ("slurm", "pbs", "sge", "lsf")

# Dask serves status pages without TLS, and on every interface even if its dashboard is off.
_STATUS_PAGES = "127.0.0.1:0"

# Of dask-jobqueue's keys: those that we set, and the old names of others.
_NOT_PASSED = {
    *("self", "scheduler", "name", "processes", "nanny", "protocol", "security", "worker_command"),
    *("extra", "job_extra", "env_extra", "header_skip", "config_name"),
}
_LISTS = ("worker_extra_args", "job_extra_directives", "job_script_prologue", "job_directives_skip")
_TYPES: dict[str, Any] = dict.fromkeys(_LISTS, Texts) | {"use_stdin": bool}
_TYPES |= dict.fromkeys(("job_cpu", "ncpus", "mem", "death_timeout"), int)


class ClusterFile(Options):
    """Our own keys. `read` adds one for each that passes through to dask-jobqueue."""

    kind: str = option(None, required=True, choices=KINDS)
    jobs: int = option(None, required=True, least=1, most=10_000)
    cores: int = option(None, required=True, least=1)
    memory: str = option(None, required=True)
    interface: str | None = None
    host: str | None = None
    port: int = option(0, least=0, most=2**16 - 1)
    tls: bool = True
    wait: str = "12h"
    log_directory: File = "rarescan-logs"
    shared_temp_directory: File = "."

    @staticmethod
    def read(path: PathOrUrl) -> "ClusterFile":
        config = Config.read(path)
        values = {key.lower().replace("-", "_"): value for key, value in config.values.items()}
        kind = str(values.get("kind")).lower()
        if kind not in KINDS:
            choices = ", ".join(f'"{name}"' for name in KINDS)
            raise InputError(f"{config.source}: kind must be one of {choices}, above any [table]")
        if find_spec("dask_jobqueue") is None or find_spec("cryptography") is None:
            raise InputError("--cluster needs dask-jobqueue: install rarescan[cluster]")
        if "processes" in values or "n_workers" in values:
            raise InputError(
                f"{config.source}: a job is one process with a thread for each of its cores. "
                "Set jobs and cores, not processes or n_workers"
            )
        passed = {key: _TYPES.get(key, str) for key in _passed_keys(kind)}
        fields = {"__annotations__": passed, **dict.fromkeys(passed)}
        return config.build(type(kind, (ClusterFile,), fields))

    def _check(self) -> None:
        if not _parsed(parse_bytes, self.memory) >= 10**8:
            raise InputError(f'memory must be 100 MB or more, such as "8GB", not "{self.memory}"')
        if not self.wait_seconds > 0:
            raise InputError(f'wait must be a time such as "30m" or "12h", not "{self.wait}"')
        for name in "log_directory", "shared_temp_directory":
            if not isinstance(folder := locate(getattr(self, name)), Path):
                raise InputError(f"{name} must be a folder that the nodes share, not {folder}")
        if any(character.isspace() for character in str(self.log_directory)):
            raise InputError(
                f"a queue cannot take a log_directory with spaces: {self.log_directory}"
            )
        if not Path(self.shared_temp_directory).is_dir():
            raise InputError(f"shared_temp_directory {self.shared_temp_directory} is not a folder")
        if self.address.is_unspecified:
            raise InputError(f"host must be one address of this machine, not {self.host}")

    @property
    def wait_seconds(self) -> float:
        return _parsed(parse_timedelta, self.wait)

    @property
    def address(self) -> ipaddress.IPv4Address:
        """Where the scheduler listens."""
        if not (self.host or self.interface):
            raise InputError(
                'say where to listen for workers: interface = "ib0" for that network on every '
                'node, or host = "NAME" for an address of this machine'
            )
        try:
            found = socket.gethostbyname(self.host) if self.host else None
            return ipaddress.IPv4Address(found or get_ip_interface(self.interface))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot listen on {self.host or self.interface}: {error}") from None

    def scheduler_options(self, security: Security) -> dict[str, Any]:
        return {
            "host": str(self.address),
            "port": self.port,
            "protocol": "tls" if self.tls else "tcp",
            "security": security,
            "dashboard": False,
            "dashboard_address": _STATUS_PAGES,
            "allowed_failures": 8,  # pre-emption counts against each task that a worker holds
        }

    def job(self, scheduler: str, name: str, security: Security, ended: Path) -> Any:
        """A job that runs one worker, and makes the file `ended` as it exits."""
        options = {key: getattr(self, key) for key in _passed_keys(self.kind)}
        for key in _LISTS:
            configured = dask.config.get(f"jobqueue.{self.kind}.{key}", None) or ()
            options[key] = list(options[key] or configured)
        options["job_name"] = options["job_name"] or "rarescan"
        if not (options["python"] or dask.config.get(f"jobqueue.{self.kind}.python", None)):
            options["python"] = shlex.quote(sys.executable)

        # The queue enforces memory. Dask would pause a worker near the limit, maybe for good.
        arguments = ["--memory-limit", "0", "--no-dashboard", "--dashboard-address", _STATUS_PAGES]
        if self.interface:
            arguments += ["--interface", self.interface]
        elif self.address.is_loopback:
            arguments += ["--host", str(self.address)]
        if self.tls:
            files = security.get_tls_config_for_role("worker")
            arguments += ["--protocol", "tls", "--tls-ca-file", files["ca_file"]]
            arguments += ["--tls-cert", files["cert"], "--tls-key", files["key"]]
        options["worker_extra_args"] += map(shlex.quote, arguments)  # dask-jobqueue quotes nothing
        options["job_script_prologue"][:0] = [
            f"trap {shlex.quote(shlex.join(['touch', str(ended)]))} EXIT",
            "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1",
        ]
        return _job_class(self.kind)(
            scheduler,
            name=name,
            cores=self.cores,
            memory=self.memory,
            processes=1,
            nanny=False,
            interface="",
            log_directory=str(self.log_directory),
            **options,
        )


def _job_class(kind: str) -> Any:
    if "dask_jobqueue" not in sys.modules:
        # Its import makes Ctrl-C exit with status 0, as if the command had finished.
        if threading.current_thread() is not threading.main_thread():
            raise InputError("to start a cluster here, import dask_jobqueue on the main thread")
        on_interrupt = signal.getsignal(signal.SIGINT)
        import_module("dask_jobqueue")
        signal.signal(signal.SIGINT, on_interrupt)
    return getattr(import_module(f"dask_jobqueue.{kind}"), f"{kind.upper()}Job")


def _passed_keys(kind: str) -> list[str]:
    job = _job_class(kind)
    keys = {
        key
        for constructor in (job.__init__, job.__base__.__init__)
        for key, parameter in inspect.signature(constructor).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    if "account" in keys:
        keys.discard("project")  # its old name, in Slurm and PBS
    return sorted(keys - _NOT_PASSED - set(ClusterFile.__annotations__))


def _parsed(parse: Any, text: str) -> float:
    try:
        return float(parse(text))
    except (ValueError, KeyError, IndexError):
        return 0
