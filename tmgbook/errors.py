"""An error that names parameters in a form that the command line can replace with its options."""

import re
from collections.abc import Callable
from string.templatelib import Template


class ParameterError(ValueError):
    """A ValueError from a `template` whose literal text has each parameter in backticks.

    In ParameterError(t"Cannot read {path}. Set `frame_axis`."), `path` is never rewritten.
    """

    def __init__(self, template: Template) -> None:
        super().__init__(template)

    def __str__(self) -> str:
        return self.format_message(str)

    def format_message(self, rename_parameter: Callable[[str], str]) -> str:
        """The message, with `rename_parameter` applied to each parameter."""
        return "".join(
            re.sub("`(.*?)`", lambda match: rename_parameter(match[1]), part)
            if isinstance(part, str)
            else format(part.value, part.format_spec)
            for part in self.args[0]
        )
