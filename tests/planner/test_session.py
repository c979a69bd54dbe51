"""The search in a process of its own."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from pipetui.planner.task import STOPPED, Session
from pipetui.runs.launcher.launcher import Launcher
from tests.planner.helpers import ENDLESS, assert_sound, request
from tests.support import is_running, wait_until


def session_for(**values):
    asked = request(**values)
    return Session(asked.settings, asked.options)


@pytest.fixture
def searching():
    pytest.importorskip("ortools")
    session = session_for(**ENDLESS)
    thread = threading.Thread(target=session.execute, args=[Launcher()])
    thread.start()
    wait_until(lambda: session.state.plan)
    yield session, thread
    session.stop()
    thread.join()


def test_a_stopped_search_keeps_its_best_so_far(searching):
    session, thread = searching
    session.stop()
    thread.join()
    assert (session.state.activity, session.state.problem) == (STOPPED, None)
    assert not is_running(session.process.pid)
    assert_sound(session.state.plan)


def test_a_killed_search_says_so_and_keeps_its_best_too(searching):
    session, thread = searching
    os.kill(session.process.pid, signal.SIGKILL)
    thread.join()
    assert "ended before it was done" in str(session.state.problem)
    assert_sound(session.state.plan)


def test_a_refusal_comes_back_with_its_setting():
    problem = session_for(memory=0.5).execute(Launcher()).problem
    assert (problem.setting, "the least that works" in str(problem)) == ("memory", True)


def test_the_solver_does_not_outlive_a_killed_parent():
    pytest.importorskip("ortools")
    script = """
from pipetui.planner.search_process import Phase, SearchProcess
from tests.planner.helpers import ENDLESS, request
search = SearchProcess(request(**ENDLESS))
for update in search.updates():
    if update.phase is Phase.SOLVER:
        print(search.pid, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        assert is_running(child)
        parent.kill()
    wait_until(lambda: not is_running(child))
