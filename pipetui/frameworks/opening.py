"""Opening what stands where a profile does: a profile, or a Megatron job's script, flags or log.

A file is known by its content, whatever its name.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from pipetui.base.errors import InputError
from pipetui.base.files import read_lines, read_text
from pipetui.base.text import MIB
from pipetui.settings.flags import Flags
from pipetui.settings.profiles import TABLES, Profile, find_profile, load_profile

MAX_SCRIPT_BYTES = MIB
# The usual ones. They only say what to offer, and how to word an error.
JOB_SUFFIXES = (".sh", ".sbatch", ".slurm", ".out", ".log")
_TABLE = re.compile(rf"\s*\[+\s*({'|'.join(TABLES)}|step)\s*\]+\s*(#.*)?$", re.IGNORECASE)
_MEGATRON_FLAG = re.compile(
    r"--(num-layers|hidden-size|seq-length|micro-batch-size|\w+-model-parallel-size)\b"
)
_SIGN_OF_A_JOB = re.compile(f"{_MEGATRON_FLAG.pattern}|-- arguments --")
_LINES_TO_A_TABLE = 200


def open_profile(name: str | None, flags: Flags) -> Profile:
    """The named one, or the default one. Only a job needs the flags, for what its file lacks."""
    return open_file(find_profile(name), flags) if name else Profile()


def is_profile_or_job(path: Path) -> bool:
    """For a file that might as well be a schedule or a recording."""
    if (suffix := path.suffix.lower()) in (".toml", *JOB_SUFFIXES):
        return True
    if suffix in (".csv", ".json", ".jsonl", ".gz") or not path.is_file():
        return False
    with suppress(InputError):
        return any(map(_SIGN_OF_A_JOB.search, read_lines(path)))
    return False


def open_file(path: Path, flags: Flags) -> Profile:
    if not path.is_file() or any(map(_TABLE.match, islice(read_lines(path), _LINES_TO_A_TABLE))):
        return load_profile(path)
    from pipetui.frameworks.megatron.job import job_profile
    from pipetui.frameworks.megatron.log import read_log
    from pipetui.frameworks.megatron.script import read_script

    with _naming(path):
        launch = read_log(read_lines(path))
    if not launch and _is_script(path):
        text = read_text(path, MAX_SCRIPT_BYTES)
        with _naming(path):
            launch = read_script(text)
    if launch:
        with _naming(path):
            return job_profile(path.name, launch, flags)
    if path.suffix.lower() in JOB_SUFFIXES:
        raise InputError(f"{path} has neither Megatron's flags nor its table of arguments.")
    return load_profile(path)


def _is_script(path: Path) -> bool:
    return any(map(_MEGATRON_FLAG.search, read_lines(path)))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
