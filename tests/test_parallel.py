import os
import subprocess
import sys

import pytest

from tmgbook.parallel import parallel_map


def test_nested_calls_preserve_order():
    callbacks = []
    rows = parallel_map(
        lambda base: parallel_map(pow, [base] * 5, range(5)),
        range(9),
        progress_callback=lambda: callbacks.append(1),
    )
    assert (
        rows == [[base**power for power in range(5)] for base in range(9)] and len(callbacks) == 9
    )


@pytest.mark.parametrize("failing_index", [0, 1, 7])
def test_an_exception_in_any_job_propagates(failing_index):
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda index: 1 / (index - failing_index), range(8))


def test_the_blas_limit_is_restored_by_whichever_thread_exits_last():
    code = """
import threading, numpy
from threadpoolctl import threadpool_info
from tmgbook.parallel import limit_blas_threads
def get_thread_counts():
    return [x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"]
before, entered, done = get_thread_counts(), threading.Event(), threading.Event()
def hold_limit():
    with limit_blas_threads():
        entered.set()
        done.wait()
thread = threading.Thread(target=hold_limit)
thread.start()
entered.wait()
with limit_blas_threads():
    done.set()
    thread.join()
    assert set(get_thread_counts()) == {1}
assert get_thread_counts() == before
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has affinity")
def test_the_worker_count_respects_cpu_affinity():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "from tmgbook import parallel; assert parallel.WORKER_COUNT == 1; "
        "assert parallel.parallel_map(abs, [-1, -2]) == [1, 2]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
