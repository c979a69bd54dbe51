"""The `pipetui` command: finds the subcommand, and runs it."""

import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from pipetui import __version__
from pipetui.exits import run_and_exit

# Each is a module of this package with a `command`. The first runs when none is named.
COMMANDS = ("app", "run", "simulate", "check", "sweep", "plan", "open", "history")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"pipetui.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = (*COMMANDS, "--help", "-h", "--version")
        if not ctx.resilient_parsing and (not args or args[0] not in own):
            args = [COMMANDS[0], *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pipetui")
def cli() -> None:
    """Run, watch, explain, compare and plan pipeline-parallel schedules.

    \b
    Examples:
      pipetui                        open the app
      pipetui zero-bubble            open it on a bundled profile, or on a .toml file
      pipetui run --schedule gpipe   train on real ranks, without the app
      pipetui simulate --schedule zbv --processes 4

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_PIPETUI_COMPLETE=bash_source pipetui)"
    """


def _leave(number: int, _frame: object) -> NoReturn:
    """Unwind, so that ranks are ended and temporary files removed."""
    sys.exit(128 + number)


def main() -> NoReturn:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _leave)
    run_and_exit(cli, "pipetui")
