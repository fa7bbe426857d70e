import sys
from pathlib import Path

from tmgbook.show.claims import MIME_TYPE

sys.path.append(str(Path(__file__).parent / "benchmarks"))  # for the tests of their scores


def pytest_collectstart(collector):
    """Compare only a claims table's verdicts with the saved output: its numbers vary by machine."""
    if collector.path.suffix == ".ipynb":
        collector.skip_compare += ("text/html", MIME_TYPE)
