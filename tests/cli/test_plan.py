import os
import signal
import sys

import pexpect
import pytest

from pipetui.costs.stages import StageCosts
from pipetui.history.tasks import StoredRun
from pipetui.jobs.job import make_job
from pipetui.schedules.schedule import Schedule
from pipetui.simulator.engine import simulate
from pipetui.traces.chrome import write_chrome_trace
from tests import recordings
from tests.planner.helpers import ENDLESS, HEAVY_HEAD
from tests.support import TINY, tiny

REQUEST = ["--processes", 8, "--microbatches", 32, "--memory", 12]


def test_the_request_is_answered_without_torch_or_the_solver(cli, bare):
    result = cli("plan", *REQUEST, "--json", env=bare)
    plan = result.json
    assert (plan["schedule"], plan["virtual_stages"]) == ("interleaved-zb", 4)
    assert (plan["makespan"], plan["lower_bound"], plan["optimal"]) == (97.75, 97.75, True)
    assert (len(plan["candidates"]), plan["split"], plan["solver"]) == (26, None, "not installed")
    assert "the heuristic's result stands" in result.stderr


def test_the_printed_plan_ranks_plots_and_says_among_what_it_is_optimal(cli):
    printed = cli("plan", *REQUEST).stdout
    for phrase in (
        "over the limit: holds 32",
        "Step time, ticks, against peak memory",
        "Optimal among all",
    ):
        assert phrase in printed
    assert "\x1b" not in printed


def test_the_makespan_is_the_simulators_for_the_order_and_costs_reported(cli):
    flags = ["--processes=3", "--forward=10,9,11", "--backward=1.5", "--latency=1", "--memory=2"]
    plan = cli("plan", *flags, "--time-limit=0", "--json", "--spans").json
    costs = {k: tuple(v) if isinstance(v, list) else v for k, v in plan["costs"].items()}
    timeline = simulate(Schedule.from_strings("plan", plan["order"]), StageCosts(**costs))
    assert plan["makespan"] == timeline.makespan == max(span["end"] for span in plan["spans"])
    assert costs["forward"] == (10, 9, 11)
    assert max(plan["peak_microbatches"]) <= 2


def test_only_flags_and_the_plan_table_pin(cli, tmp_path):
    profile = tmp_path / "mine.toml"
    profile.write_text(
        '[pipeline]\nschedule = "gpipe"\nprocesses = 4\nmicrobatches = 32\nvirtual_stages = 1\n'
        f'[plan]\nschedule = "1f1b"\nlayer_costs = {list(HEAVY_HEAD)}\n'
    )
    plan = cli("plan", profile, "--json").json
    assert (plan["schedule"], plan["split"], plan["makespan"]) == ("1f1b", [11, 11, 11, 8], 1155)
    assert cli("plan", profile, "--schedule=zbv", "--json").json["stages"] == 8


def test_a_plan_is_saved_and_exported(cli, tmp_path):
    flags = ["--processes=3", "--memory=2", "--virtual-stages=1", "--time-limit=0", "--json"]
    result = cli("plan", *flags, "--save=mine.toml", "--export=out.csv", cwd=tmp_path)
    assert "schedule._load_csv('out.csv')" in result.stderr
    assert cli("check", tmp_path / "out.csv").returncode == 0
    again = cli("simulate", tmp_path / "mine.toml", "--json").json
    assert (again["order"], again["makespan"]) == (result.json["order"], result.json["makespan"])


def test_costs_come_from_a_trace_or_from_the_history(cli, tmp_path, launcher):
    trace = tmp_path / "step.json"
    trace.write_text(write_chrome_trace(recordings.truth("zb-h1", 3, 5)))
    plan = cli("plan", "--timeline", trace, "--microbatches=6", "--time-limit=0", "--json").json
    assert (plan["processes"], plan["microbatches"], plan["time_unit"]) == (3, 6, "seconds")
    assert plan["costs"]["backward_input"] == pytest.approx([0.012] * 3)

    StoredRun(make_job(tiny(microbatches=3))).execute(launcher)
    plan = cli("plan", "--timeline=1", "--memory=1MiB", "--time-limit=0", "--json").json
    assert plan["microbatches"] == 3
    assert 0 < max(plan["peak_activation_bytes"]) <= 1 << 20


def test_the_heavy_head_profile_is_predicted_planned_and_raced(cli, calibration):
    smaller = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    result = cli("plan", "heavy-head", *smaller, "--time-limit=0", "--pairs=2", "--run", "--json")
    plan, run = result.json, result.json["run"]
    assert (result.returncode, sum(plan["split"]), plan["baseline"]["split"]) == (0, 10, [5, 5])
    assert plan["step_seconds"] > plan["makespan"] and len(plan["memory_bytes"]) == 2
    assert (run["pairs"], run["predicted_speedup"]) == (2, plan["predicted_speedup"])
    assert run["speedup_interval"][0] <= run["speedup"] <= run["speedup_interval"][1]
    assert run["max_gradient_error"] < 1e-6


def test_calibrating_without_torch_fails_in_words(cli, bare):
    result = cli("plan", "heavy-head", env=bare)
    assert (result.returncode, result.stdout) == (1, "")
    assert "torch" in result.stderr


def test_without_torch_a_model_still_simulates_in_bytes_and_ticks(cli, bare):
    result = cli("simulate", "--costs-from=model", "--layers=80", "--json", env=bare)
    assert (result.returncode, result.json["makespan"], result.json["step_seconds"]) == (
        0,
        27,
        None,
    )
    assert min(result.json["peak_activation_bytes"]) > 80 << 20
    assert "not calibrated" in result.json["notes"][0]
    assert "torch" in result.stderr and "torch" in result.json["notes"][-1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--memory=0.5"], "the least that works is 1 microbatch"),
        (["--costs-from=model", "--forward=2"], "each give the costs"),
        (["--timeline=7"], "no entry 7"),
        (["--save=nowhere/plan.toml"], "there is no folder nowhere"),
    ],
)
def test_bad_input_is_named(cli, flags, message):
    result = cli("plan", *flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_ctrl_c_during_the_solver_prints_the_best_so_far():
    pytest.importorskip("ortools")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in ENDLESS.items()]
    environment = {**os.environ, "TERM": "xterm"}
    arguments = ["-m", "pipetui", "plan", *flags, "--json"]
    with pexpect.spawn(sys.executable, arguments, env=environment, timeout=200) as terminal:
        terminal.expect("CP-SAT: best")
        terminal.kill(signal.SIGINT)
        terminal.expect("Stopped: this is the best so far")
        terminal.expect('"lower_bound"')
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 130
