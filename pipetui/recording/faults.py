"""Saying what went wrong in a job or in its recorder, without raising."""

import re
import sys
import warnings
from typing import NoReturn

from pipetui.base.errors import InputError
from pipetui.base.files import reason

# gloo opens its messages with the place in its own source that raised them.
_SOURCE_LINE = re.compile(r"^\[\S+:[0-9]+\] ")


class UnsupportedError(RuntimeError):
    """The installed torch or Megatron lacks something that pipetui relies on."""


def cause_of(error: BaseException) -> str:
    """An error in one line: the innermost cause, as torch wraps errors in long reports."""
    seen = [error]
    while (cause := seen[-1].__cause__) and cause not in seen:
        seen.append(cause)
    error = seen[-1]
    if isinstance(error, UnsupportedError | InputError):
        return str(error)
    first_line = _SOURCE_LINE.sub("", str(error).strip()).partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def is_failure(error: BaseException) -> bool:
    """False for sys.exit(0), and for a generator that is closed early."""
    return not isinstance(error, SystemExit | GeneratorExit) or any(error.args)


def warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    except RuntimeWarning:  # raised under -W error, which must not end the training
        print(message, file=sys.stderr)


def warn_unrecorded(folder: str, error: Exception) -> None:
    """Says why a recording could not begin."""
    if isinstance(error, UnsupportedError):
        problem = str(error)
    elif isinstance(error, OSError):
        problem = f"pipetui cannot record to {folder}: {reason(error)}."
    else:
        problem = f"pipetui cannot record to {folder} ({cause_of(error)})."
    warn(f"{problem} Training goes on unrecorded.")


def raise_fault(error: Exception) -> NoReturn:
    """For pipetui's own runs, which are of no use unrecorded."""
    raise error
