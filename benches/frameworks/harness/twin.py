"""The process that the twins run in. A crash, a hang or a spoilt CUDA context ends only that."""

import importlib
import multiprocessing
import os
import resource
import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from threading import Lock
from typing import Any, Self

from .command import ENVIRONMENT, Deadline, Failure, resident_bytes
from .setup import Setup

# With these, glibc keeps freed tensors' memory, and so spares the next step its page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}
THREAD_SETTINGS = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]

_environment = Lock()


def _call(function: str, *arguments: object) -> tuple[Any, str | None]:
    """The error is text, since its class may need PyTorch."""
    try:
        return getattr(importlib.import_module("twins.worker"), function)(
            *arguments
        ), None
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        return None, f"{type(error).__name__}: {error}"[:500]


def _peak_memory() -> int:
    return resident_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


class Twin:
    def __init__(self, setup: Setup, keep_memory: bool = True) -> None:
        self.setup, self.pid = setup, 0
        self.pool: ProcessPoolExecutor | None = None
        self.settings = dict.fromkeys(THREAD_SETTINGS, str(setup.threads))
        self.settings |= KEEP_MEMORY if keep_memory else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _started(self) -> ProcessPoolExecutor:
        if self.pool is None:
            with _environment:
                os.environ.clear()
                os.environ.update(ENVIRONMENT | self.settings)
                self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                self.pid = self.pool.submit(os.getpid).result()
        return self.pool

    def stop(self) -> None:
        if self.pool is not None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.pool.shutdown()
            self.pool = None

    def __call__(self, deadline: Deadline, function: str, *arguments: object) -> Any:
        """Calls a function of `twins/worker.py`."""
        if deadline.left() == 0:
            raise Failure("out of time")
        call = self._started().submit(_call, function, self.setup, *arguments)
        try:
            result, error = call.result(deadline.left())
        except (TimeoutError, BrokenProcessPool) as cause:
            self.stop()
            raise Failure(
                "out of time" if isinstance(cause, TimeoutError) else "the process died"
            ) from None
        if error is None:
            return result
        if self.setup.on_cuda:
            self.stop()
        raise Failure(error)

    def peak_memory(self) -> int:
        """Of the host, in bytes."""
        return self._started().submit(_peak_memory).result()
