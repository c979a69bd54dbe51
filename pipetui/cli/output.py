"""Results to standard output; progress and warnings to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from pipetui.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_PIPED_WIDTH = 100


def console(*, stderr: bool = False) -> "Console":
    """Strings print as they are: a name such as [red]x is never markup."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        width=None if is_terminal else _PIPED_WIDTH,
    )


def print_json(result: object) -> None:
    sys.stdout.write(json.dumps(result, allow_nan=False) + "\n")


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        click.echo(f"Note: {printable(message)}", err=True)
