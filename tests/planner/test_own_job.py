"""Plans from a recording. A forward of one of its stages takes 20 ms, and a backward 40."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest

from pipetui.base.errors import SettingError
from pipetui.planner.export import usage
from pipetui.planner.inputs import find_timeline, request_for, with_shape_of
from pipetui.planner.saving import save_plan
from pipetui.render.export.timelines import export_timeline
from pipetui.render.reports.plan_words import costs_line, details
from pipetui.settings.model import TIMELINE, Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile, load_profile
from pipetui.sources.choose import choose_source
from pipetui.traces.load import load_paths
from tests import jobs
from tests.planner.helpers import find_plan, plan_for


def plan_from(folder, step=None, pipeline=None, processes=None, **options):
    job, settings = find_timeline(str(folder), Settings(), step, pipeline)
    settings = with_shape_of(job, settings)
    settings = replace(settings, processes=processes or settings.processes)
    options = PlanOptions(**{"costs_from": TIMELINE, "time_limit": 0, **options})
    return find_plan(request_for(choose_source(settings, options, job), None))


def typed_plan(**options):
    options = PlanOptions(costs_from="typed", time_limit=0, **options)
    settings = Settings(processes=3, microbatches=6, forward=(10.0, 9.0, 11.0), latency=1.0)
    return find_plan(request_for(choose_source(settings, options), None))


def test_whole_backwards_rule_out_every_order_with_i_and_w():
    assert typed_plan().schedule.splits_backwards
    plan = typed_plan(backwards="whole")
    assert not plan.schedule.splits_backwards and "whole backwards" in plan.among
    assert {c.schedule for c in plan.candidates if not c.reason} >= {"1f1b", "gpipe"}
    assert "splits backwards" in next(c.reason for c in plan.candidates if c.schedule == "zb-h1")
    with pytest.raises(ValueError, match="ZB-H1 splits backwards"):
        typed_plan(backwards="whole", schedule="zb-h1")


@pytest.mark.parametrize(
    ("name", "wrappers", "options", "splits"),
    [
        ("1f1b", None, {}, False),
        ("1f1b", ["fsdp"], {}, False),
        ("1f1b", ["fsdp"], {"backwards": "split"}, True),
        ("1f1b", None, {"schedule": "zb-h1"}, True),
        ("zb-h1", ["fsdp"], {}, True),
        ("zb-h1", ["ddp"], {}, False),
        ("zb-h1", ["compile"], {}, False),
    ],
)
def test_a_plan_splits_backwards_only_where_the_job_showed_that_it_can(
    tmp_path, name, wrappers, options, splits
):
    jobs.write(tmp_path, name, steps=3, wrappers=wrappers and {"0": wrappers})
    assert plan_from(tmp_path, **options).schedule.splits_backwards == splits


@pytest.mark.parametrize("options", [{"backwards": "split"}, {"schedule": "zb-h1"}])
@pytest.mark.parametrize(("wrapper", "words"), [("ddp", "diverge"), ("compile", "crash")])
def test_asking_for_what_the_wrappers_cannot_run_is_refused(tmp_path, wrapper, words, options):
    folder = jobs.write(tmp_path / "run", steps=2, wrappers={"1": [wrapper]})
    export_timeline(load_paths([folder]).steps[-1], exported := tmp_path / "step.json")
    for source in (folder, exported):
        with pytest.raises(SettingError, match=words):
            plan_from(source, **options)


def test_splitting_under_checkpointing_is_called_slow(tmp_path):
    jobs.write(tmp_path, steps=2, wrappers={"0": ["checkpoint"]})
    halves, slow = plan_from(tmp_path, backwards="split").notes[:2]
    assert "I and W are taken as half each" in halves and "checkpointing" in slow


def test_exports_say_where_they_are_unsafe(tmp_path):
    halved, whole = typed_plan(memory=2), typed_plan(schedule="1f1b")
    assert halved.schedule.name == "plan" and any("device_id" in note for note in halved.notes)
    for word in ("DDP", "compiled", "checkpointing", "device_id"):
        assert word in usage(halved, Path("plan.csv"))
        assert word not in usage(whole, Path("plan.csv")) + " ".join(whole.notes)
    assert "DDP" in export_timeline(halved.timeline, tmp_path / "plan.csv")[0]
    assert export_timeline(whole.timeline, tmp_path / "plan.csv") == []
    for target in ("torch", "torchtitan"):
        assert "DDP" in typed_plan(for_=target, schedule="zb-h1").export().text


def test_costs_are_the_median_of_the_training_steps(tmp_path):
    def slowness(step, rank, _stage):
        return {1: 9, 7: 4}.get(step, 1) * (2 if rank == 3 else 1)

    jobs.write(tmp_path, replicas=2, steps=10, slowness=slowness, evaluates=lambda step: step > 7)
    for choice, forward in (
        ({}, [0.02, 0.02]),
        ({"pipeline": 2}, [0.02, 0.04]),
        ({"pipeline": 1, "step": 7}, [0.08, 0.08]),
    ):
        plan = plan_from(tmp_path, schedule="1f1b", **choice)
        assert plan.costs.forward == pytest.approx(forward, rel=0.05)
        assert plan.costs.backward == pytest.approx([2 * each for each in forward], rel=0.05)
        assert "Job rank 3" in plan.notes[0]
        assert ("include that" in plan.notes[0]) == (choice == {"pipeline": 2})
    with pytest.raises(ValueError, match="no whole forward and backward"):
        plan_from(tmp_path, step=9)


def layered(folder, layers, first=0.0, last=4.0, **job):
    """Each layer costs one, and the model's ends so many."""
    ends = {0: first, len(layers) - 1: last}

    def slowness(_step, _rank, stage):
        return layers[stage] + ends.get(stage, 0)

    job = {"processes": len(layers), "microbatches": 8, "steps": 6, "jitter": 0.01} | job
    return jobs.write(folder, slowness=slowness, **job)


def seconds_of(folder):
    return load_paths([folder]).analysis.iterations.seconds


@pytest.mark.parametrize(("layers", "first"), [((4, 4), 0), ((3, 3, 3, 3), 1)])
def test_a_new_split_gains_what_was_predicted(tmp_path, layers, first):
    job = {"first": first, "between": lambda _step, _rank: {"optimizer": 0.5}}
    before = layered(tmp_path / "before", layers, **job)
    plan = plan_from(before, stage_layers=layers, schedule="1f1b", memory=99)
    units = plan.request.units
    fitted = [unit.forward / jobs.FORWARD for unit in (units[0], units[1], units[-1])]
    assert fitted == pytest.approx([first, 1, 4], abs=0.05)
    assert sum(plan.stage_layers) == sum(layers) and plan.stage_layers[-1] < layers[-1]
    after = layered(tmp_path / "after", plan.stage_layers, **job)
    assert plan.gain_over_job > 1.1
    assert plan.gain_over_job == pytest.approx(seconds_of(before) / seconds_of(after), rel=0.01)


def test_layers_free_v_and_p_too(tmp_path):
    before = layered(tmp_path / "before", (6, 6))
    plan = plan_from(
        before, processes=4, stage_layers=(6, 6), schedule="interleaved", virtual_stages=2
    )
    after = layered(tmp_path / "after", plan.stage_layers, name="interleaved", processes=4)
    assert plan.makespan == pytest.approx(seconds_of(after), rel=0.01)
    save_plan(plan, Profile(), tmp_path / "plan.toml")
    saved = load_profile(tmp_path / "plan.toml").plan
    assert (saved.backwards, saved.memory) == ("whole", None)


def test_layers_that_do_not_fit_the_stages_are_told_so(tmp_path):
    layered(tmp_path, (2, 2, 5, 2))
    with pytest.raises(SettingError, match="4 stages"):
        plan_from(tmp_path, stage_layers=(2, 2))
    plan = plan_from(tmp_path, stage_layers=(2, 2, 2, 2), schedule="1f1b")
    assert any("rough" in note for note in plan.notes)


def test_a_frameworks_settings_change_nothing_that_the_timeline_does_not_show(tmp_path):
    layered(tmp_path, (4, 4))
    for layers in (None, (4, 4)):
        flags = plan_from(tmp_path, for_="torchtitan", stage_layers=layers).export().report["flags"]
        assert not re.search("batch|checkpoint", " ".join(flags))
        assert re.findall(r"layers\.(\d+)", " ".join(flags)) == list("01234567" * bool(layers))
    with pytest.raises(SettingError, match="give stage_layers"):
        plan_from(tmp_path, for_="megatron")
    plan = plan_from(tmp_path, for_="megatron", stage_layers=(4, 4), virtual_stages=1, memory=3)
    assert plan.export().report["layout"] == "Et*6|ttL"
    assert "6,2" in details(plan) and "as 4,4" in costs_line(plan)


@pytest.mark.parametrize(
    ("options", "splits"),
    [
        ({}, True),
        ({"is_exported": True}, False),
        ({"for_": "torch"}, False),
        ({"for_": "torchtitan"}, False),
        ({"is_exported": True, "backwards": "split"}, True),
        ({"for_": "torch", "schedule": "zb-h1"}, True),
    ],
)
def test_a_plan_that_a_job_could_load_splits_backwards_only_if_asked(options, splits):
    plan = typed_plan(**options)
    assert plan.schedule.splits_backwards == splits
    assert plan.splits_backwards_by_default == (options == {})


@pytest.mark.parametrize(("wrappers", "splits"), [(None, False), ({"0": ["fsdp"]}, True)])
def test_only_a_recording_of_the_wrappers_shows_that_a_split_is_safe(tmp_path, wrappers, splits):
    jobs.write(tmp_path, "zb-h1", steps=3, wrappers=wrappers)
    assert plan_from(tmp_path, is_exported=True).schedule.splits_backwards == splits


def said(plan, pattern):
    (found,) = filter(None, (re.search(pattern, note) for note in plan.notes))
    return [float(number) for number in found.groups()]


def test_a_plan_says_what_a_split_would_gain_and_how_to_ask():
    whole, split = (plan_for(processes=4, for_="torch", backwards=way) for way in ("auto", "split"))
    (gain,) = said(
        whole, r"Splitting backwards would make it about ([\d.]+)×.*--backwards to split"
    )
    assert gain == pytest.approx(whole.makespan / split.makespan, abs=0.01) and gain > 1


def test_a_search_of_degrees_for_a_framework_keeps_backwards_whole():
    job = {"model": "llama-3.1-8b", "layers": 12, "gpus": 8, "global_batch_size": 8}
    plan = plan_for(**job, gpu="H100", processes=4, for_="torch")
    assert not any(setup.settings.schedule.startswith(("z", "v-")) for setup in plan.setups)
    assert not plan.schedule.splits_backwards and said(plan, r"about ([\d.]+)×")[0] > 1


@pytest.mark.parametrize(("name", "held"), [("1f1b", 2), ("interleaved", 2.5), ("gpipe", 4)])
def test_a_plan_holds_no_more_than_its_job_did_in_training(tmp_path, name, held):
    jobs.write(tmp_path, name, steps=5, latency=0.01, evaluates=lambda step: step > 3)
    plan = plan_from(tmp_path)
    assert plan.peak_microbatches <= plan.report()["memory"] == held


def test_a_plan_says_what_more_memory_would_buy(tmp_path):
    before = layered(tmp_path, (4, 4))
    plan = plan_from(before, stage_layers=(4, 4), schedule="1f1b")
    # Rank 0 holds two microbatches of each layer that it gets.
    assert plan.stage_layers == (4, 4)
    gain, memory = said(plan, r"More memory would make it about ([\d.]+)×.*--memory to ([\d.]+)\.")
    roomy = plan_from(before, stage_layers=(4, 4), schedule="1f1b", memory=memory)
    assert (memory, roomy.stage_layers) == (3, (6, 2))
    assert gain == pytest.approx(roomy.gain_over_job / plan.gain_over_job, abs=0.01)


def test_the_jobs_memory_is_the_same_amount_on_more_ranks(tmp_path):
    plan = plan_from(layered(tmp_path, (4, 4)), processes=4, stage_layers=(4, 4), schedule="1f1b")
    assert plan.report()["memory"] == 4  # 8 layers' activations, in quarters of the model


def test_a_pinned_schedule_that_needs_more_than_the_job_held_says_how_to_allow_it(tmp_path):
    with pytest.raises(SettingError, match=r"least that works is 4 .* job held.*--memory"):
        plan_from(jobs.write(tmp_path, steps=3), schedule="gpipe")


@pytest.mark.parametrize("name", ["a\nraise SystemExit #.csv", "a\rraise SystemExit #.csv"])
def test_a_files_name_stays_inside_its_string_or_comment(name):
    printed = ast.parse(usage(plan_for(schedule="eager-1f1b"), Path(name)))
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(printed))
    assert ast.literal_eval(printed.body[-1].value.args[0]) == name
