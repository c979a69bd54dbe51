"""Running someone's script or module as Python would, with the recorder in wait for a pipeline."""

import atexit
import builtins
import os
import runpy
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from pipetui.recording.faults import is_failure
from pipetui.recording.imports import after_import
from pipetui.recording.whole_job import WholeJob, is_first_rank

# By a framework's module, the module of this package whose `watch` hooks it.
_HOOKS = {
    "torch.distributed.pipelining": "torch_hooks",
    "megatron.core.pipeline_parallel.schedules": "megatron_hooks",
}
_NO_PIPELINE = (
    "pipetui recorded nothing: this process ran no schedule of torch.distributed.pipelining, and "
    "no Megatron pipeline of two ranks or more. If the script starts its own ranks, start them "
    "with torchrun instead."
)


def run_recorded(folder: str, command: list[str]) -> None:
    """`command` is what would follow `python`."""
    job = WholeJob(folder)
    for framework, hooks in _HOOKS.items():
        after_import(framework, partial(_watch, hooks, job))
    os.register_at_fork(after_in_child=job.leave_to_parent)
    # Not at the script's last line, as its threads and its own exit handlers may train on.
    atexit.register(_finish, job)
    try:
        if command[0] == "-m":
            _run_module(command[1], command[2:])
        else:
            _run_script(command[0], command[1:])
    except BaseException as error:
        if is_failure(error):
            job.close(error)
        raise


def _watch(hooks: str, job: WholeJob, framework: ModuleType) -> None:
    with job.guarded():
        import_module(f"pipetui.recording.{hooks}").watch(framework, job)


def _finish(job: WholeJob) -> None:
    # One rank says it for all, and a job that failed has its own reason.
    if job.is_recording and not job.is_accounted_for and is_first_rank():
        print(_NO_PIPELINE, file=sys.stderr)
    job.close()


def _run_module(name: str, arguments: list[str]) -> None:
    sys.argv[:] = ["-m", *arguments]
    if not find_spec(name.partition(".")[0]):
        sys.exit(f"{sys.executable}: No module named {name}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(name: str, arguments: list[str]) -> None:
    """Not by runpy, which cannot keep sys.argv[0] as it was typed and make __file__ absolute."""
    sys.argv[:] = [name, *arguments]
    path = Path(name).absolute()
    if path.is_dir():
        sys.path[0] = str(path)
        path /= "__main__.py"
    elif not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    loader = SourceFileLoader("__main__", str(path))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=str(path), __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(loader.source_to_code(path.read_bytes(), str(path)), vars(main))
