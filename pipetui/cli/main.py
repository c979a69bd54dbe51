"""The `pipetui` command: finds the subcommand, and runs it."""

import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

from pipetui import __version__
from pipetui.system.exits import run_and_exit

# Each is a module of this package with a `command`.
COMMANDS = {
    "app": "Open the app. This is what pipetui does with no command.",
    "learn": "Take the lessons, from nothing to zero-bubble in twenty minutes.",
    "run": "Train on real ranks, and print the timeline and figures.",
    "simulate": "Print the predicted timeline of a schedule.",
    "check": "Say what is wrong with a schedule file, and where.",
    "sweep": "Run a grid, and say which is really faster.",
    "plan": "Find the best schedule and layer split.",
    "calibrate": "Measure this machine, so that predictions can follow the model.",
    "record": "Run your own job, torch's or Megatron's, and record its pipeline.",
    "open": "View a recording or a torch.profiler trace.",
    "history": "List, show, export and delete past runs.",
}


class _Commands(click.Group):
    """Lists the commands from COMMANDS, and imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            click.Command(cmd_name, short_help=COMMANDS[cmd_name]) if cmd_name in COMMANDS else None
        )

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, import_module(f"pipetui.cli.{name}").command if name else None, rest

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = (*COMMANDS, "--help", "-h", "--version")
        if not ctx.resilient_parsing and (not args or args[0] not in own):
            args = ["app", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pipetui")
def cli() -> None:
    """Run, watch, explain, compare and plan pipeline-parallel schedules.

    \b
    Examples:
      pipetui                        open the app
      pipetui learn                  open it on the lessons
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
