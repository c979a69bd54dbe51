"""Exit codes, and running a command so that its errors become messages."""

import os
import sys
from typing import NoReturn

import click

from pipetui.errors import InputError
from pipetui.text import printable

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


def report_error(message: object, log: str = "") -> None:
    from pipetui.crash import keep_log

    click.echo(f"Error: {printable(str(message))}{keep_log(log)}", err=True)


def run_and_exit(command: click.Command, name: str) -> NoReturn:
    try:
        code = command.main(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        report_error(error)
        code = EXIT_BAD_INPUT
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        code = EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except Exception as error:
        from pipetui.crash import explain_crash

        click.echo(explain_crash(error), err=True)
        code = EXIT_FAILED
    sys.exit(code or 0)
