import csv
import subprocess
import sys

import pytest

GRID = "--schedule", "gpipe,1f1b,interleaved,zbv", "--processes", 4, "--microbatches", "8,9,16"


def test_each_row_is_the_answer_for_its_point_alone(cli):
    result = cli("simulate", *GRID, "--latency", 0.5, "--json").json
    rows = {(row["schedule"], row["microbatches"]): row for row in result["rows"]}
    assert len(rows) == 11
    assert [each["configuration"] for each in result["left_out"]] == ["Interleaved M=9"]
    alone = cli("simulate", "--schedule", "zbv", *GRID[2:5], 9, "--latency", 0.5, "--json").json
    assert rows["zbv", 9] == alone | {"virtual_stages": 2}


def test_the_table_has_the_textbooks_bubbles_and_a_plot(cli, tmp_path):
    lists = "--processes", "2,4", "--microbatches", "4,12"
    printed = cli("simulate", *lists, "--export", path := tmp_path / "t.csv").stdout
    assert "Predicted" in printed and "Bubble against M" in printed and "45 ticks" in printed
    for row in (rows := list(csv.DictReader(path.open()))):
        p, m = int(row["processes"]), int(row["microbatches"])
        assert float(row["bubble"]) == pytest.approx((p - 1) / (m + p - 1))
    assert len(rows) == 4


def test_v_is_listed_only_for_schedules_that_have_a_choice(cli):
    lists = "--schedule", "1f1b,interleaved", "--virtual-stages", "2,4"
    rows = cli("simulate", *lists, "--json").json["rows"]
    assert [row["virtual_stages"] for row in rows] == [1, 2, 4]
    assert "Step time, ticks against v" in cli("simulate", *lists, "--plot", "step").stdout


def test_a_file_with_a_comma_in_its_name_is_no_list(cli, tmp_path):
    (path := tmp_path / "a,b.csv").write_text("0F0,0B0")
    assert cli("simulate", "--schedule", path, "--json").json["makespan"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--microbatches", "4,x"], 'not "x"'),
        (["--plot", "bubble"], "goes with a list"),
        (["--microbatches", "4,8", "--plot", "bubble:p"], 'no "processes" to plot'),
        (["--microbatches", "4,8", "--export", "t.xlsx"], ".tex for LaTeX"),
        (["--microbatches", "9,11", "--processes", 4, "--schedule", "interleaved"], "Nothing in"),
        (["--microbatches", "16000,16001", "--processes", "512,1024"], "the limit is"),
    ],
)
def test_bad_lists_are_refused(cli, arguments, message):
    result = cli("simulate", *arguments)
    assert result.returncode == 2 and message in result.stderr


def test_matplotlib_is_imported_only_for_a_picture(tmp_path):
    def imports_it(name):
        command = [sys.executable, "-X", "importtime", "-m", "pipetui", "simulate", *map(str, GRID)]
        done = subprocess.run([*command, "--export", tmp_path / name], capture_output=True)
        assert (tmp_path / name).exists()
        return b" matplotlib" in done.stderr

    assert (imports_it("t.md"), imports_it("t.pdf")) == (False, True)


def test_a_piped_plan_opens_with_its_answer_and_its_lanes_have_letters(cli):
    lines = cli("plan").stdout.splitlines()
    assert lines[0] == "Run Interleaved ZB v=4: 1.11× as fast as 1F1B."
    lanes = [line for line in lines if line.startswith("rank ")]
    assert len(lanes) == 2 and all("IWF" in lane and "#" not in lane for lane in lanes)
