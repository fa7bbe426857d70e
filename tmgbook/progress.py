"""A progress bar that appears only if a job runs for longer than `DISPLAY_DELAY`."""

import sys

from tqdm import tqdm
lazy from IPython.display import DisplayHandle

DISPLAY_DELAY = 3.0  # seconds


class _GrowingBar(tqdm):
    """A bar that raises `total` if the job takes more steps than expected."""

    total: int

    def update(self, n: float | None = 1) -> bool | None:
        self.total = max(self.total, self.n + (n or 0))
        return super().update(n)


class _DisplayStream:
    """A stream that updates one line of a cell's output. stderr would leave an empty pink box."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.handle, self.is_displayed = DisplayHandle(), False

    def write(self, text: str) -> None:
        if line := text.strip():
            publish = self.handle.update if self.is_displayed else self.handle.display
            publish({"text/plain": line}, raw=True)
            self.is_displayed = True
        elif text and self.is_displayed:  # tqdm clears a bar by overwriting it with spaces
            self.handle.update({"text/plain": ""}, raw=True)


def create_progress_bar(label: str, expected_steps: int, enabled: bool = True) -> tqdm:
    """Create a bar named `label`, of `expected_steps`. It is hidden unless `enabled`.

    It shows the remaining time, appears after `DISPLAY_DELAY`, and is erased when closed.
    """
    ipython = sys.modules.get("IPython")  # importing it would slow the command line's start-up
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return _GrowingBar(
        desc=label,
        total=expected_steps,
        file=_DisplayStream() if in_notebook else sys.stderr,
        bar_format="{desc}: {percentage:3.0f}% |{bar}| about {remaining} left",
        leave=False,
        delay=DISPLAY_DELAY if enabled else 1e99,
        smoothing=0,
    )
