import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pipetui.runs import calibrating, readings
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.model import FIELDS
from tests.support import install_calibration, tiny

COMMANDS_PAGE = (Path(__file__).parents[1] / "docs/reference/commands.md").read_text()

# Seeded and untimed, so that a property test cannot be flaky.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A job started in the background ignores SIGINT, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# On a busy core, gloo's network thread breaks in on its own rank's send, and then spins on a lock
# that the send holds. Under this policy, which ranks inherit, a thread that wakes waits its turn.
with suppress(AttributeError, OSError):
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

# Textual makes objects so fast that collecting at the usual rate takes up to a third of a test.
gc.set_threshold(50_000, 10, 10)

# Every test here needs torch, another process or the whole app.
SLOW = ["cli", "recording", "terminal", "tui", "worker", "schedules/test_against_torch.py"]


def is_slow(path):
    return any(path.is_relative_to(Path(__file__).parent / name) for name in SLOW)


def pytest_ignore_collect(collection_path, config):
    """Collecting some of them would import torch."""
    return (config.option.markexpr == "not slow" and is_slow(collection_path)) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.path) or {"launcher", "cli"} & set(item.fixturenames):
            item.add_marker("slow")
    # With the quick tests last, the workers finish together.
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_collection_finish():
    """The collector need never walk what has been imported, which includes torch."""
    gc.freeze()


def pytest_sessionfinish():
    """Leaves nothing for the five full collections with which pytest ends.

    A worker that has reported its end gets a SIGINT from execnet if it takes 5 s more to exit.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def quick_unless_marked(request, monkeypatch):
    """Keeps make test-fast free of torch and of other processes."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setitem(sys.modules, "torch", None)
        monkeypatch.setattr(
            subprocess.Popen, "_execute_child", lambda *_: pytest.fail("Mark it slow.")
        )


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a data folder of its own."""
    folder = tmp_path / "pipetui-home"
    monkeypatch.setenv("PIPETUI_HOME", str(folder))
    return folder


@pytest.fixture
def short_course(monkeypatch):
    timed, trained = [tiny(layers=1)], [tiny(layers=2, microbatches=2)]
    monkeypatch.setattr(readings, "COURSE", readings.Course(timed, trained, timings=1, steps=1))
    # The tests that run beside this one would otherwise disturb it.
    monkeypatch.setattr(calibrating, "cores_taken", lambda *_: 0.0)


@pytest.fixture
def calibration(home):
    """This machine is calibrated, with the sample's rates."""
    return install_calibration()


@pytest.fixture(scope="session")
def launcher():
    """torch takes seconds to import, so tests share one warm launcher."""
    with Launcher() as shared:
        yield shared


@pytest.fixture(scope="session")
def reference():
    """Other people's files, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the reference files are not beside this checkout")
    return folder


def keys_in(document):
    if isinstance(document, dict):
        yield from document
        document = list(document.values())
    for part in document if isinstance(document, list) else ():
        yield from keys_in(part)


@pytest.fixture
def cli():
    """Runs the real command in a process of its own. With --json, `.json` is its output."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "pipetui", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert "a bug of its own" not in result.stderr, result.stderr
        if "--json" in arguments and result.stdout:
            result.json = json.loads(result.stdout)
            undocumented = {key for key in keys_in(result.json) if f"`{key}`" not in COMMANDS_PAGE}
            assert undocumented <= FIELDS.keys(), "The page on commands lists every key"
        return result

    return run
