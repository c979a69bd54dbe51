"""The heavy-head profile's plan against 1F1B with an even split, on real ranks."""

from dataclasses import replace

from pipetui.planner.checking import make_request
from pipetui.planner.race import BASELINE_JOB, PLAN_JOB, RacedPlan, race_of
from pipetui.render.reports.plan_words import costs_line, details
from pipetui.runs.calibrating import Calibrate
from pipetui.runs.launcher.launcher import Launcher
from pipetui.settings.profiles import find_profile, load_profile
from pipetui.sources.machine import MachineSource, machine_key_for
from tests.benchmarks.reporting import report
from tests.planner.helpers import find_plan

PAIRS = 60


def main(pairs=PAIRS, **changes):
    profile = load_profile(find_profile("heavy-head"))
    settings, options = profile.settings.updated(changes), replace(profile.plan, pairs=pairs)
    with Launcher() as launcher:
        calibration = Calibrate(machine_key_for(settings), again=True).execute(launcher).calibration
        source = MachineSource(settings, options).with_calibration(calibration)
        plan = find_plan(make_request(source, source.costs()))
        report("the plan", f"{details(plan)} {costs_line(plan)}")
        state = RacedPlan(plan, race_of(plan).execute(launcher))
    if not (speedup := state.speedup):
        raise SystemExit(state.race.failure)
    rates = (state.tokens_per_second(job) for job in (PLAN_JOB, BASELINE_JOB))
    report("tokens/s", "{:,.0f} against 1F1B's {:,.0f}".format(*rates))
    report("gradient error", f"{state.race.verification.gradient_error:.1e}")
    report("predicted gain", f"{plan.gain:.2f}×")
    report(f"measured gain, {pairs} pairs", speedup, "interval above 1", speedup.low > 1)
    report("measured gain", f"{speedup.ratio:.2f}×", "1.2×", speedup.ratio >= 1.2)
