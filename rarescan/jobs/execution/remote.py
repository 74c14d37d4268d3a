"""Maps tasks on a `distributed` cluster, which may lose any of its parts at any time.

The graph holds only bytes and functions of the standard library. So the scheduler needs no
rarescan, and a worker with the wrong one fails a task in a way that we can explain.
"""

import asyncio
import math
import operator
import pickle
import pkgutil
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.config
from dask.task_spec import Task
from dask.utils import format_time, parse_timedelta
from distributed import Client, Future, KilledWorker

from rarescan.build import build_id
from rarescan.jobs.execution.executor import ClusterError, Executor, Item, Result

ANSWER_SECONDS = 300  # a scheduler that is silent for so long is taken as lost
WAIT_SECONDS = 1800  # without any worker
_CHECK_SECONDS = 1.0
_REMIND_SECONDS = 600
_SETTLE_SECONDS = 60  # for the tasks under way, after an error
_LEAST_WINDOW = 512  # tasks on the scheduler at once, however long the map is
_WINDOW_PER_THREAD = 4

_RUN_TASK = Task(None, pkgutil.resolve_name, "rarescan.jobs.execution.worker:run_task")
_BUILD_ID = "__import__('rarescan.build').build.build_id()"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class RemoteExecutor(Executor):
    def __init__(self, client: Client, *, progress: bool = False) -> None:
        super().__init__(1, progress=progress)
        self.client = client
        self.address = client.scheduler.address
        limit = dask.config.get("distributed.scheduler.no-workers-timeout", None)
        self.wait_seconds = parse_timedelta(limit) or WAIT_SECONDS

    @property
    def workers(self) -> int:
        return max(1, self._count_threads())

    def check_builds(self) -> None:
        """Refuse connected workers that run another build. Each task checks later workers."""
        try:
            asking = partial(self.client.run, eval, _BUILD_ID, on_error="return")
            builds = self._start(asking).result(_SETTLE_SECONDS)
        except (OSError, futures.CancelledError):
            return
        wrong = [
            f"{address} has {f'rarescan {build}' if isinstance(build, str) else 'no rarescan'}"
            for address, build in builds.items()
            if isinstance(build, str | ImportError) and build != build_id()
        ]
        if wrong:
            raise _refusal(f"{len(wrong):,} of {len(builds):,} workers differ: {wrong[0]}")

    def _tend(self, n_tasks: int) -> None:
        """Called every second of a map, with the number of tasks left."""

    def _waiting_for(self) -> str:
        return f"workers to join {self.address}"

    def _map(
        self, task: Callable[[Item], Result], items: Sequence[Item], advance: Callable[[], None]
    ) -> list[Result]:
        name = f"rarescan-{uuid4().hex}"
        results: list[Any] = [None] * len(items)
        pending: dict[futures.Future, tuple[int, Future]] = {}
        arrived: SimpleQueue[futures.Future] = SimpleQueue()
        # A graph node, not scattered data, so that it outlives the worker that holds it.
        blob = cloudpickle.dumps(task)
        [shared] = self._submit(partial, [f"shared-{name}"], [pickle.loads], [blob])
        n_sent = n_done = 0
        threads = self._watch(lambda: len(items) - n_done)
        try:
            while n_done < len(items):
                window = max(_LEAST_WINDOW, _WINDOW_PER_THREAD * next(threads))
                if n_sent < len(items) and len(pending) <= window * 3 // 4:
                    numbers = range(n_sent, min(len(items), n_done + window))
                    sent = self._send(name, shared, items, numbers)
                    for number, future in zip(numbers, sent, strict=True):
                        fetch = self._start(future.result)
                        pending[fetch] = number, future
                        fetch.add_done_callback(arrived.put)
                    n_sent = numbers.stop
                try:
                    fetch = arrived.get(timeout=_CHECK_SECONDS)
                except Empty:
                    continue
                results[pending[fetch][0]] = self._result_of(fetch)
                pending.pop(fetch)[1].release()
                n_done += 1
                advance()
        except BaseException as error:
            unfinished = [shared, *(future for _, future in pending.values())]
            self._cancel(unfinished, name, settle=isinstance(error, Exception))
            raise
        shared.release()
        return results

    def _send(
        self, name: str, shared: Future, items: Sequence[Any], numbers: range
    ) -> list[Future]:
        same = ([value] * len(numbers) for value in (_RUN_TASK, build_id(), shared))
        pickled = [cloudpickle.dumps(items[number]) for number in numbers]
        return self._submit(operator.call, [(name, number) for number in numbers], *same, pickled)

    def _submit(self, function: Callable[..., Any], keys: list[Any], *columns: Any) -> list[Future]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                return self.client.map(function, *columns, key=keys, pure=False)
        except Exception:
            if self.client.status == "running":
                raise
            raise self._lost() from None

    def _result_of(self, fetch: futures.Future) -> Any:
        try:
            succeeded, pickled = fetch.result()
        except KilledWorker as error:
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died while they held the same task, the "
                f"last at {error.last_worker.address}. Unless they were pre-empted, they may "
                "need more memory: see their logs."
            ) from None
        except ImportError as error:
            self.check_builds()  # names the worker, if it is still there
            raise _refusal(f"a worker differs: {error}") from None
        except Exception as error:
            if self.client.status != "running" or isinstance(
                error, OSError | futures.CancelledError
            ):
                raise self._lost() from None
            raise ClusterError(f"Dask could not run a task: {error!r}") from None
        if not succeeded:
            raise pickle.loads(pickled)
        return pickle.loads(pickled)

    def _watch(self, count_tasks: Callable[[], int]) -> Iterator[int]:
        """Yields the cluster's threads, counted once a second. Raises if it has none for long."""
        last_seen, reminder = time.monotonic(), 0.0
        while True:
            self._tend(count_tasks())
            threads, now = self._count_threads(), time.monotonic()
            waited = now - last_seen
            if threads:
                last_seen, reminder = now, 0.0
            elif waited > self.wait_seconds:
                raise ClusterError(
                    f"gave up after waiting {format_time(waited)} for {self._waiting_for()}."
                )
            elif waited >= reminder:
                say(f"Waiting up to {format_time(self.wait_seconds)} for {self._waiting_for()}")
                reminder += _REMIND_SECONDS
            while time.monotonic() < now + _CHECK_SECONDS:
                yield threads

    def _count_threads(self) -> int:
        """Count the threads of running workers. Those paused for lack of memory do not count."""
        return sum(self._ask(lambda: self.client.scheduler.ncores_running()).values())

    def _cancel(self, unfinished: list[Future], name: str, *, settle: bool) -> None:
        """Dask cannot stop the tasks under way, so wait for them."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        with suppress(ClusterError):
            self._ask(partial(self.client.cancel, unfinished))
            while settle and time.monotonic() < deadline:
                time.sleep(0.2)  # lets the cancellation reach the workers first
                stacks = self._ask(self.client.call_stack, seconds=_SETTLE_SECONDS)
                if not any(name in str(key) for stack in stacks.values() for key in stack):
                    break

    def _start(self, call: Callable[[], Any]) -> futures.Future:
        """Call the client on its own thread, where it does not block and so can be timed out."""

        async def run() -> Any:
            return await call()

        if self.client.status != "running":
            raise self._lost()
        return asyncio.run_coroutine_threadsafe(run(), self.client.loop.asyncio_loop)

    def _ask(self, call: Callable[[], Any], *, seconds: float = math.inf) -> Any:
        answer = self._start(call)
        deadline = time.monotonic() + min(seconds, ANSWER_SECONDS)
        while self.client.status == "running" and time.monotonic() < deadline:
            with suppress(TimeoutError):
                if answer.exception(_CHECK_SECONDS) is None:
                    return answer.result()
                break
        answer.cancel()
        raise self._lost()

    def _lost(self) -> ClusterError:
        return ClusterError(f"lost the Dask scheduler at {self.address}.")


def _refusal(problem: str) -> ClusterError:
    return ClusterError(
        f"this is rarescan {build_id()}, and {problem}. Install the same build everywhere, and "
        "restart the workers."
    )
