"""An explorer's controls, and the panel that disables them while the kernel is busy."""

import asyncio
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakSet

import ipywidgets as widgets
from IPython import get_ipython

IDLE_DELAY = 0.3  # seconds after a cell ends, with no new cell, until the kernel counts as idle
_STYLE = {"style": {"description_width": "130px"}, "layout": {"width": "400px"}}


def slider(label: str, value: int, low: int, high: int) -> widgets.IntSlider:
    """Create a slider named `label` over the integers `low` to `high`, initially at `value`."""
    return widgets.IntSlider(value, low, high, description=label, **_STYLE)


def steps(label: str, value: Any, options: Sequence[Any]) -> widgets.SelectionSlider:
    """Create a slider named `label` over `options`, initially at `value`."""
    return widgets.SelectionSlider(value=value, options=options, description=label, **_STYLE)


def choice(label: str, options: Sequence[Any]) -> widgets.Dropdown:
    """Create a dropdown named `label`, initially at the first of `options`."""
    return widgets.Dropdown(options=options, description=label, **_STYLE)


def toggle(label: str, value: bool) -> widgets.Checkbox:
    """Create a checkbox named `label`, initially at `value`."""
    return widgets.Checkbox(value, description=label, **_STYLE)


class Panel(widgets.Box):
    """Rows of `controls`, disabled while a cell runs, since the kernel then handles no events."""

    def __init__(self, controls: Sequence[widgets.Widget]) -> None:
        self.controls = controls
        super().__init__(list(map(_replace_readout, controls)), layout={"flex_flow": "row wrap"})
        if hasattr(get_ipython(), "kernel"):
            monitor = _get_kernel_monitor()
            monitor.panels.add(self)
            self._set_busy(monitor.is_busy)

    def _set_busy(self, is_busy: bool) -> None:
        (self.add_class if is_busy else self.remove_class)("tmgbook-waiting")
        for control in self.controls:
            control.disabled = is_busy


def _replace_readout(control: widgets.Widget) -> widgets.Widget:
    """Replace a `SelectionSlider`'s readout, which looks editable but is not, with a label."""
    if not isinstance(control, widgets.SelectionSlider):
        return control
    control.readout, control.layout.width = False, "328px"
    readout = widgets.Label(layout={"min_width": "68px", "justify_content": "center"})
    # Link to `value`, since `control.label` is empty if the slider starts at its first option.
    widgets.dlink((control, "value"), (readout, "value"), str)
    return widgets.HBox([control, readout])


class _KernelMonitor:
    """Notifies every panel when the kernel becomes busy or idle."""

    def __init__(self) -> None:
        self.panels: WeakSet[Panel] = WeakSet()
        self.is_busy = True  # a running cell creates the first panel
        self.idle_timer: asyncio.TimerHandle | None = None
        get_ipython().events.register("pre_run_cell", self._on_cell_start)
        get_ipython().events.register("post_run_cell", self._on_cell_end)

    def _on_cell_start(self, _cell: object) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()
        self._notify_panels(True)

    def _on_cell_end(self, _result: object) -> None:
        loop = asyncio.get_running_loop()
        self.idle_timer = loop.call_later(IDLE_DELAY, self._notify_panels, False)

    def _notify_panels(self, is_busy: bool) -> None:
        self.is_busy = is_busy
        for panel in self.panels:
            panel._set_busy(is_busy)


_get_kernel_monitor = cache(_KernelMonitor)
