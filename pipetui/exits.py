"""Exit codes, and running a command so that its errors become messages."""

import os
import sys
from typing import NoReturn

import click

from pipetui.crash import explain_crash, keep_log
from pipetui.errors import InputError, RunFailedError
from pipetui.text import printable

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


def run_and_exit(command: click.Command, name: str) -> NoReturn:
    try:
        code = command.main(prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        code = EXIT_BAD_INPUT
    except RunFailedError as error:
        click.echo(f"Error: {printable(str(error))}{keep_log(error.log)}", err=True)
        code = EXIT_FAILED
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
        click.echo(explain_crash(error), err=True)
        code = EXIT_FAILED
    sys.exit(code or 0)
