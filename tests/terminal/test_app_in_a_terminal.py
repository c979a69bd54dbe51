"""The installed command, in a pseudo-terminal, through good days and bad."""

import os
import signal
import subprocess

import psutil
import pytest

from pipetui.settings.profiles import load_profile
from tests.history.made_up import locked
from tests.support import is_running, tiny_flags, wait_until
from tests.terminal.driver import KEYS, PIPETUI, Terminal

ENDLESS = tiny_flags(steps=100_000)


# Otherwise the app would start ranks of its own, to calibrate.
pytestmark = pytest.mark.usefixtures("calibration")


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def leftovers(folder):
    return list(folder.glob("pipetui*"))


def stored_runs(cli):
    return cli("history", "--json").json["entries"]


def start_running(terminal):
    terminal.expect("predicted")
    terminal.press("^r")
    terminal.expect(r"● step ([3-9]|\d\d+)/")
    assert len(terminal.descendants()) == 3


def test_from_start_to_a_finished_run_to_quit_beside_a_second_app(temporary, cli):
    with Terminal(*tiny_flags()) as app, Terminal(*tiny_flags(), NO_COLOR="1") as plain:
        app.expect("1F1B · .* · predicted")
        app.press("^f", "left", "down", "down", "4", "escape")  # in one burst, as over SSH
        app.expect(r"(?s)GPipe · P 2 · M 4.*Microbatches M +‹ 4")
        plain.expect("F0.*F1.*B0")
        for terminal in (app, plain):
            terminal.press("^r")
        for terminal, name in ((app, "GPipe"), (plain, "1F1B")):
            terminal.expect(rf"(?s)finished.*{name} · [^\n]*measured[^\n]*median.*tokens/s")
            terminal.descendants()
            terminal.press("^q")
            assert terminal.finish() == 0
            assert terminal.is_restored
    assert leftovers(temporary) == []
    assert [run["status"] for run in stored_runs(cli)] == ["finished"] * 2


def test_running_and_stopping_fifty_times_leaves_no_rank(temporary, cli):
    with Terminal(*ENDLESS) as app:
        start_running(app)
        for _ in range(50):
            app.press("^c", "^r")
            app.read(0.03)
        app.press("^c", "f1")
        app.expect("Anywhere")
        app.press("escape")
        app.expect(r"(?s)stopped.*\^r Run")
        assert len(app.descendants()) == 1
        app.press("^q")
        assert app.finish() == 0
    assert leftovers(temporary) == []
    assert {run["status"] for run in stored_runs(cli)} == {"stopped"}


def test_a_run_survives_resizing_and_ends_cleanly_on_sigterm(temporary, cli):
    with Terminal(*ENDLESS) as app:
        start_running(app)
        for size in ((80, 24), (40, 10), (200, 50), (41, 11), (120, 36)):
            app.resize(*size)
            app.read(0.3)
        app.expect(r"(?s)● step.*Tokens/s")
        app.child.kill(signal.SIGTERM)
        assert app.finish() == 128 + signal.SIGTERM
        assert app.is_restored
    assert leftovers(temporary) == []
    assert {run["status"] for run in stored_runs(cli)} == {"stopped"}


def test_a_closed_terminal_ends_everything(temporary, cli):
    with Terminal(*ENDLESS) as app:
        start_running(app)
        app.child.kill(signal.SIGHUP)
        assert app.finish() == 128 + signal.SIGHUP
        assert app.is_restored
    assert leftovers(temporary) == []
    assert stored_runs(cli)[0]["status"] == "stopped"


def test_a_terminal_that_closes_with_no_signal_ends_all_and_keeps_edits(temporary, cli, home):
    """The shell between them gets the SIGHUP, and this one passes nothing on."""
    script = 'trap : HUP; "$@"; echo $? > "$PIPETUI_HOME/code"'
    with Terminal("-c", script, "sh", PIPETUI, *ENDLESS, program="/bin/sh") as app:
        app.expect("predicted")
        app.press("^f", "left", "escape", "^r")
        app.expect(r"● step \d+/")
        processes = app.descendants()
        app.child.ptyproc.fileobj.close()
        wait_until(lambda: not any(is_running(each.pid) for each in processes))
        wait_until(lambda: not app.child.isalive())
    assert (home / "code").read_text() == f"{128 + signal.SIGHUP}\n"
    assert leftovers(temporary) == [] and stored_runs(cli)[0]["status"] == "stopped"
    (kept,) = home.glob("unsaved/*/*.toml")
    assert load_profile(kept).settings.schedule == "gpipe"


def test_bursts_a_narrow_window_and_a_stop_leave_the_app_able_to_quit():
    with Terminal() as app:
        app.expect("predicted")
        app.press("\x0f\r\r")
        app.expect(r"\.toml")
        app.press("\x10\x1b[6~", "escape")
        app.resize(2, 24)
        app.read(0.3)
        app.resize(120, 36)
        app.child.kill(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(app.child.pid).status() == psutil.STATUS_STOPPED)
        app.output = ""
        app.child.kill(signal.SIGCONT)
        wait_until(lambda: app.read() and "\x1b[?1049h" in app.output)
        app.expect(r"(?s)predicted.*\^q Quit")
        app.press("^q")
        assert app.finish() == 0 and app.is_restored


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGSTOP])
def test_a_shell_can_end_the_app_while_it_is_suspended(stop):
    with Terminal("--norc", "--noprofile", program="/bin/bash", HISTFILE="") as shell:
        shell.press(str(PIPETUI), "enter")
        shell.expect("predicted")
        app = shell.descendants()[0]
        app.send_signal(stop)
        wait_until(lambda: shell.read() and "Stopped" in shell.output)
        shell.press("kill %1", "enter")
        wait_until(lambda: shell.read() and not is_running(app.pid))
        shell.read()
        assert shell.is_restored


def test_sigterm_outwaits_a_lock_and_a_latin_1_name_costs_no_other_setting(tmp_path, home, cli):
    (tmp_path / "sitecustomize.py").write_text(
        "from pipetui.tui import terminal\nterminal._LONGEST_EXIT_SECONDS = 4\n"
    )
    (tmp_path / os.fsdecode(b"caf\xe9.csv")).write_text("0F0,0B0\n")
    line = "-c", 'exec "$0" --emulate=1 --steps=3 --schedule caf*.csv', PIPETUI
    with Terminal(*line, program="/bin/sh", cwd=tmp_path, PYTHONPATH=str(tmp_path)) as app:
        app.expect("predicted")
        with locked():
            app.press("^r")
            app.expect(r"(?s)finished.*Not all in the history")
            app.child.kill(signal.SIGTERM)
            wait_until(lambda: not app.read() or "Waiting up to" in app.output)
            assert app.read(4)
        assert app.finish() == 128 + signal.SIGTERM
    assert stored_runs(cli)[0]["status"] == "finished"
    (kept,) = home.glob("unsaved/*/*.toml")
    assert load_profile(kept).settings.steps == 3


def test_a_bug_in_a_view_keeps_the_unsaved_settings(tmp_path, home):
    (tmp_path / "sitecustomize.py").write_text(
        "from pipetui.tui import help\nhelp.help_page = lambda *_: 1 / 0\n"
    )
    with Terminal(PYTHONPATH=str(tmp_path)) as app:
        app.expect("predicted")
        app.press("^f", "left", "f1")
        assert app.finish() == 1 and app.is_restored
    (kept,) = home.glob("unsaved/*/*.toml")
    assert load_profile(kept).settings.schedule == "gpipe"
    assert "a bug of its own" in app.output and str(kept) in app.output


def test_no_process_outlives_kill_9_and_finished_steps_are_kept(temporary, cli):
    with Terminal(*ENDLESS) as app:
        start_running(app)
        app.descendants()[-1].suspend()
        # Quick steps are stored several at once, so the first may still be on their way.
        wait_until(lambda: any(run["steps"] for run in stored_runs(cli)))
        app.child.kill(signal.SIGKILL)
        app.finish()
    assert leftovers(temporary) == []
    assert stored_runs(cli)[0]["steps"] >= 1


def test_ctrl_c_in_a_run(temporary):
    with Terminal("run", *ENDLESS) as run:
        run.expect(r"step \d+/100000")
        run.descendants()
        run.child.sendintr()
        assert run.finish() == 130
        assert "Interrupted." in run.text
        assert not run.screen.cursor.hidden
    assert leftovers(temporary) == []


def test_ctrl_c_in_a_command_that_is_waiting_to_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "slow.csv")
    for arguments in (["check", pipe], ["simulate", "--schedule", pipe]):
        with subprocess.Popen([PIPETUI, *arguments], stderr=subprocess.PIPE, text=True) as command:
            with pipe.open("w"):  # returns once the command has opened it
                command.send_signal(signal.SIGINT)
                wait_until(lambda: command.poll() is not None)
            assert (command.returncode, command.stderr.read().strip()) == (130, "Interrupted.")


def test_the_first_launch_offers_the_lessons_and_learn_opens_one(calibration):
    for is_first in (True, False):
        with Terminal(size=(80, 24)) as app:
            app.expect(r"(?s)predicted.*\^q Quit")
            assert ("New to pipelines? Press 6" in app.text) == is_first
            app.press("^q")
            assert app.finish() == 0
    with Terminal("learn", "2", size=(80, 24)) as app:
        app.expect("Lesson 2")
        # In one write, as over SSH.
        app.press(KEYS["right"] * 3 + "n\rn" + KEYS["right"])
        app.expect(r"(?s)3 of 5  ●●○○○.*= 3/11 =")
        app.press("^q")
        assert app.finish() == 0
