"""`pipetui record`."""

import os
import re
import sys
from pathlib import Path
from typing import NoReturn

import click

from pipetui.base.errors import InputError
from pipetui.base.files import user_path

# An option of Python's that ends in -m, such as -um.
_MODULE_OPTION = re.compile(r"-[a-zA-Z]*m")


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("folder")
@click.argument("job", metavar="SCRIPT|-m MODULE [ARGS]...", nargs=-1, type=click.UNPROCESSED)
def command(folder: str, job: tuple[str, ...]) -> NoReturn:
    """Run a training script or module as Python would, and record its pipeline in FOLDER.

    It records any schedule of torch.distributed.pipelining, and Megatron's 1F1B and interleaved.
    The job keeps its arguments, its signals and its exit code. pipetui open FOLDER shows it.

    \b
    Examples:
      torchrun --nproc-per-node 8 -m pipetui record runs/today pretrain_gpt.py ARGS
      torchrun --nproc-per-node 8 -m pipetui record runs/today -m torchtitan.train ARGS
    """
    if folder.endswith(".py"):
        raise click.UsageError(f"Name the folder first: pipetui record runs/today {folder}")
    if job in ((), ("-m",)) or (job[0].startswith("-") and job[0] != "-m"):
        raise click.UsageError("After the folder, name a script, or -m and a module.")
    if job[0] != "-m" and not (Path(job[0]).is_file() or Path(job[0], "__main__.py").is_file()):
        is_python = Path(job[0]).name.startswith("python")
        hint = " Leave out the name of Python itself." if is_python else ""
        raise InputError(f"There is no script {job[0]}.{hint}")
    # The job gets a new interpreter in this process, with none of this one's handlers or modules.
    options = sys.orig_argv[1 : -len(sys.argv)]
    if not (options and _MODULE_OPTION.fullmatch(options[-1])):
        options.append("-m")
    # The job may change its working folder.
    recorder = "pipetui.recording", str(user_path(folder).absolute())
    os.execv(sys.executable, [sys.executable, *options, *recorder, *job])
