"""The one error that callers are expected to handle, and how a message names an option to them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


class InputError(ValueError):
    """The data or the call is wrong. The message names the cause and, where there is one, the fix."""


class NoRatings(InputError):
    """A log is well formed, but empty. That stops a fit, and is no fault in an update."""


@contextmanager
def naming_flags() -> Iterator[None]:
    """While a command runs, messages name its flags. Otherwise they name Python's keywords."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def option(name: str, value: object = None) -> str:
    """An option as the caller would write it: `--bad-rows skip` in a command, and `bad_rows="skip"` in Python.

    True stands for a flag that takes no value, and text in capitals for a value that the caller is to choose.
    """
    if _on_command_line:
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
    if value is None:
        return f"`{name}`"
    is_text = isinstance(value, str) and not re.fullmatch(r"[A-Z_]+", value)
    return f'{name}="{value}"' if is_text else f"{name}={value}"
