"""Timers and Markdown tables, shared by all sections of the benchmark."""

import time
import tracemalloc

import numpy as np

SEEDS = range(4000, 4010)  # no default was tuned on these
SUMMARY_STATISTICS = {"mean": np.mean, "median": np.median, "worst": np.min}


def measure_seconds(function):
    """Return the wall-clock duration of `function()`."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_interleaved(*functions, repeats=5):
    """Return seconds (`functions`, `repeats`). Interleaving spreads changes in load evenly."""
    return np.transpose(
        [[measure_seconds(function) for function in functions] for _ in range(repeats)]
    )


def measure_peak_megabytes(function):
    """Return, as text, the peak memory that Python and NumPy allocate in `function()`."""
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak_bytes / 1e6:.0f}"


def print_row(*cells):
    """Print `cells` as a table row, with floats to three significant figures."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(title, *headings):
    """Print `title`, and a table header with `headings`."""
    print(f"\n### {title}\n")
    print_row(*headings)
    print_row(*["---"] * len(headings))


def print_summary_rows(rows, *trailing_cells):
    """Print the mean, median and minimum of each column of `rows`, then `trailing_cells`."""
    for name, statistic in SUMMARY_STATISTICS.items():
        print_row(f"**{name}**", *statistic(rows, axis=0), *trailing_cells)


def print_speedup(name, baseline_name, durations, baseline_durations, target):
    """Print a row with both names, both median durations, their median ratio and `target`."""
    speedup = f"{np.median(baseline_durations / durations):,.1f}×"
    print_row(
        name, np.median(durations), baseline_name, np.median(baseline_durations), speedup, target
    )


def format_median_and_worst(values, worst=np.min):
    """Format the median of `values`, with `worst(values)` in parentheses."""
    return f"{np.median(values):.3f} ({worst(values):.3f})"
