"""A parallel map on threads. NumPy releases the GIL while it computes, so they use every core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

WORKER_COUNT = min(cpu_count(), 8)  # joblib respects CPU affinity and container quotas
_get_controller = cache(ThreadpoolController)  # scanning the loaded libraries takes milliseconds
_lock, _blas_limit, _reference_count = threading.Lock(), ExitStack(), 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, to avoid oversubscription. Reentrant and thread-safe."""
    global _reference_count
    # The limit is process-wide, so it is reference-counted. threadpoolctl lets only the thread
    # that set a limit restore it, so a dedicated thread does both.
    owner_thread = _get_executor(os.getpid(), "blas_limit", 1)
    with _lock:
        if not _reference_count:
            owner_thread.submit(_set_blas_limit).result()
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                owner_thread.submit(_blas_limit.close).result()


def _set_blas_limit() -> None:
    _blas_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))


def parallel_map[Result](
    function: Callable[..., Result],
    *iterables: Iterable[Any],
    progress_callback: Callable = lambda: None,
) -> list[Result]:
    """Return `list(map(function, *iterables))`, computed on threads.

    `progress_callback` is called after each job. The calling thread also runs jobs, so a nested
    call cannot deadlock on a full pool.
    """
    jobs = list(enumerate(zip(*iterables, strict=True)))
    queue = iter(jobs)  # shared by all threads
    results: list[Any] = [None] * len(jobs)

    def run_jobs() -> None:
        for index, arguments in queue:
            results[index] = function(*arguments)
            progress_callback()

    with limit_blas_threads() if len(jobs) > 1 else nullcontext():
        futures = [
            _get_executor(os.getpid(), "worker", WORKER_COUNT - 1).submit(run_jobs)
            for _ in jobs[1:WORKER_COUNT]
        ]
        try:
            run_jobs()
        finally:
            jobs.clear()  # after an exception or an interrupt, no further job starts
        for future in futures:
            if not future.cancel():
                future.result()
    return results


@cache
def _get_executor(_process_id: int, name: str, thread_count: int) -> ThreadPoolExecutor:
    """Reuse a pool, as starting threads costs as much as a short job. A fork gets a new one."""
    return ThreadPoolExecutor(thread_count, name)
