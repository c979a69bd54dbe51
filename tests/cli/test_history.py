import csv

import pytest

from pipetui.history.database import history_path
from pipetui.history.store import open_history
from tests.history.made_up import store_run
from tests.sweeps.made_up import stored_sweep


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def two_runs():
    with open_history(write=True) as history:
        store_run(history, 2500, steps=3, schedule="gpipe")
        store_run(history, 1500)


def test_an_empty_history_says_so(cli):
    assert "Nothing has been run" in cli("history").stdout


def test_the_list_is_sorted_and_a_name_stays_text(cli, two_runs):
    cli("history", "name", 1, "=[red]x\x1b[2J")
    lines = cli("history", "--sort=throughput").stdout.splitlines()
    assert r"=[red]x\x1b[2J" in lines[1] and "2,500" in lines[1] and "1F1B P=2 M=8" in lines[2]
    assert "\x1b" not in cli("history", "show", 1).stdout


def test_a_filtered_list_is_exported(cli, two_runs, tmp_path):
    cli("history", "name", 1, "=x")
    listed = cli("history", "--filter=schedule=gpipe", f"--export={tmp_path}/list.csv", "--json")
    assert [entry["id"] for entry in listed.json["entries"]] == [1]
    assert [row["name"] for row in read_csv(tmp_path / "list.csv")] == ["'=x"]


def test_a_run_is_shown(cli, two_runs):
    shown = " ".join(cli("history", "show", 1).stdout.split())
    assert "rank 1" in shown and "2,500" in shown and "python 3" in shown
    report = cli("history", "show", 1, "--json").json
    assert len(report["step_figures"]) == 3 and report["order"][0][:2] == ["0F0", "0F1"]


def test_a_runs_steps_are_exported(cli, two_runs, tmp_path):
    cli("history", "export", 1, tmp_path / "steps.csv")
    assert [row["step"] for row in read_csv(tmp_path / "steps.csv")] == ["0", "1", "2"]


def test_deleting_takes_all_that_are_named_or_none(cli, two_runs):
    assert cli("history", "delete", 1, 9).returncode == 2
    assert cli("history", "delete", 1).returncode == 0
    assert [entry["id"] for entry in cli("history", "--json").json["entries"]] == [2]


def test_a_stored_sweep_prints_its_verdicts(cli, tmp_path):
    stored_sweep(processes=(2, 4))
    shown = cli("history", "show", 1, "--plot=throughput:P").stdout
    rows = [" ".join(line.split()) for line in shown.splitlines()]
    assert "1F1B 2 1,200 1.20× [1.18, 1.22] faster ±1.8% 96% 25.0% 1.0 MiB" in rows
    assert "Interleaved * 4 800 0.80× [0.79, 0.81] slower ±1.8% 32% 25.0% 1.0 MiB" in rows
    text = " ".join(rows)
    assert "2 faster, 2 slower and 2 indistinguishable. A difference under 1.8%" in text
    assert "Oversubscribed" in text and "Tokens/s against P" in text
    cli("history", "export", 1, tmp_path / "rows.csv")
    assert len(read_csv(tmp_path / "rows.csv")) == 8


def test_a_damaged_file_gets_a_message(cli, home):
    home.mkdir()
    history_path().write_text("notes " * 200)
    for arguments in ([], ["delete", 1]):
        result = cli("history", *arguments)
        assert result.returncode == 2 and "damaged" in result.stderr
    assert history_path().read_text() == "notes " * 200
