"""One trial of `validation.faults`: rarescan's commands as processes, and what came of them."""

import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

import rarescan
from rarescan.io.storage.files import locate

# Forked from a server that has done the imports, so that faults fall in the work itself.
FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(["validation.fault_preload"])

TABLES = ("sets.tsv", "signals.tsv", "significant.tsv")
PATIENCE = 300  # seconds, after which a command counts as hung


class Failure(Exception):
    """Something that rarescan must never do."""


def kill(process: BaseProcess) -> None:
    process.kill()
    process.join()


def _command(words: list[str], environment: dict[str, str], log: Path) -> None:
    from rarescan.cli import main

    os.environ.update(environment)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    main(words)


@dataclass
class Trial:
    rng: np.random.Generator
    scratch: Path
    vcf: str
    options: list[str]  # of the scan
    expected: dict[str, bytes]
    seconds: float  # that an undisturbed attempt takes, roughly
    shared: dict[str, Any]  # by all trials
    at_exit: ExitStack
    execution: list[str] = field(default_factory=lambda: ["--workers", "2"])
    environment: dict[str, str] = field(default_factory=dict)
    struck_at: str | None = None  # the step, unless the attempt was over first
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.home, self._logs = str(self.scratch / "home"), {}
        self._converts_first = self.toss()

    def toss(self) -> bool:
        return bool(self.rng.random() < 0.5)

    @property
    def run(self) -> str:
        return f"{self.home}/run"

    def commands(self) -> list[list[str]]:
        store, scan = f"{self.home}/cohort.vcz", [*self.options, "--out", self.run, *self.execution]
        if self._converts_first:
            return [["convert", self.vcf, "--out", store, *self.execution], ["scan", store, *scan]]
        return [["scan", self.vcf, *scan]]

    def batch_commands(self) -> list[list[str]]:
        *before, scan = Trial.commands(self)
        plan = ["batch", "plan", *(word for word in scan[1:] if word != "--no-report")]
        jobs = (["batch", "run", self.run, "--index", index] for index in "01")
        finish = ["batch", "finish", self.run, "--no-report"]
        return [*before, [*plan, "--jobs", "2"], *jobs, finish]

    def start(self, words: list[str]) -> BaseProcess:
        log = self.scratch / f"{len(self._logs)}.log"
        process = FORK.Process(target=_command, args=(words, self.environment, log))
        self._logs[process] = log
        process.start()
        return process

    def wait(self, process: BaseProcess) -> bool:
        """Whether it succeeded. Unless it was killed, a failure must end in one clear message."""
        process.join(PATIENCE)
        if process.is_alive():
            kill(process)
            raise Failure("a command hung")
        text = self._logs[process].read_text() if self._logs[process].exists() else ""
        secret = self.environment.get("AWS_SECRET_ACCESS_KEY", "\0")
        if "Traceback" in text or secret in text or process.exitcode not in (0, 1, -9):
            raise Failure(f"exit status {process.exitcode}: {text[-3000:]}")
        if process.exitcode == 1:
            if "Error: " not in text:
                raise Failure(f"a failure with no message: {text[-3000:]}")
            self.errors.append(text.rpartition("Error: ")[2].strip())
        return process.exitcode == 0

    def attempt(self, fault: Callable[[BaseProcess], object] | None = None) -> bool:
        """Run the commands until one fails, with the fault at a random moment."""
        moment = time.monotonic() + self.rng.uniform(0, self.seconds)
        for words in self.commands():
            process = self.start(words)
            process.join(max(moment - time.monotonic(), 0) if fault else 0)
            if fault and process.is_alive():
                self.struck_at = self._step(words)
                fault(process)
                fault = None
            if not self.wait(process):
                self._check(succeeded=False)
                return False
        self._check(succeeded=True)
        return True

    def _step(self, words: list[str]) -> str:
        try:
            return rarescan.status(words[words.index("--out") + 1]).step
        except (rarescan.InputError, OSError):
            return "starting"

    def _check(self, *, succeeded: bool) -> None:
        """Whatever looks complete must be right."""
        try:
            looks_complete = rarescan.status(self.run).is_finished
        except rarescan.InputError:
            looks_complete = False
        if succeeded and not looks_complete:
            raise Failure("the commands succeeded, but the run is not finished")
        for name in TABLES:
            table = locate(f"{self.run}/{name}")
            is_there = table.is_file() and not self.notes  # which list the files we harmed
            if (looks_complete or is_there) and table.read_bytes() != self.expected[name]:
                raise Failure(f"{name} differs from an undisturbed run's")
        if looks_complete:
            results = rarescan.load(self.run)
            if not results.identical(self.shared["results"].assign_attrs(results.attrs)):
                raise Failure("results.zarr differs from an undisturbed run's")
