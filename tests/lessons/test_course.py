"""What the bundled lessons say must be so."""

import re
from dataclasses import replace
from fractions import Fraction
from itertools import product

import pytest

from pipetui.lessons.attempt import Attempt
from pipetui.lessons.catalog import NAMES, bundled_lessons, find_lesson
from pipetui.lessons.model import Forecast
from pipetui.system import machine
from pipetui.timeline import metrics
from pipetui.timeline.blockers import critical_path

STEPS = {
    f"{lesson.name}-{index}": step
    for lesson in bundled_lessons()
    for index, step in enumerate(lesson.steps, start=1)
}


def every_choice(step):
    for values in product(*step.controls.values()):
        yield Attempt.of(step, dict(zip(step.controls, values, strict=True)))


def test_every_file_of_the_course_is_listed():
    assert {path.stem for path in find_lesson("1").path.parent.iterdir()} == set(NAMES)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_opens_undone_and_has_no_figure_of_its_own(name):
    step = STEPS[name]
    assert step.task and step.after
    assert not Attempt.of(step).is_done
    words = " ".join([step.text, step.task, step.after, *getattr(step.guess, "options", ())])
    names_and_formulas = r"\{.*?\}|1F1B|ZB-H\d|[Rr]ank \d|microbatch 0|L0|P − 1"
    assert not re.search(r"\d", re.sub(names_and_formulas, "", words))


def test_predictions_do_not_depend_on_the_machine(monkeypatch, calibration):
    def texts():
        return [Attempt.of(step).fill(step.text) for step in STEPS.values()]

    before = texts()
    monkeypatch.setattr(machine, "usable_cores", lambda: 1)
    assert texts() == before


def test_the_formula_equals_the_simulated_bubble_for_every_choice():
    attempts = list(every_choice(STEPS["bubble-3"]))
    assert len(attempts) == 12
    for attempt in attempts:
        top, bottom, shown = re.search(
            r"= (\d+)/(\d+) = ([\d.]+)%", attempt.fill(attempt.step.text)
        ).groups()
        p, m = attempt.chosen["processes"], attempt.chosen["microbatches"]
        assert Fraction(int(top), int(bottom)) == Fraction(p - 1, m + p - 1)
        assert float(shown) == pytest.approx(100 * (p - 1) / (m + p - 1), abs=0.051)
    other = Attempt.of(STEPS["bubble-4"])
    assert "(P − 1)/M = 3/6 = 50%" in other.fill(other.step.text)


def test_cutting_the_model_or_the_batch_does_not_add_work():
    def step_times(name):
        return [attempt.figure("step_time").value for attempt in every_choice(STEPS[name])]

    assert step_times("why-pipeline-2") == [36, 36, 36]
    assert step_times("bubble-1") == [144, 90, 72, 63]


def test_the_simulator_answers_each_forecast_as_its_explanation_assumes():
    answers = {
        name: (question := Attempt.of(step).question).options[question.answer]
        for name, step in STEPS.items()
        if isinstance(step.guess, Forecast)
    }
    assert answers == {
        "why-pipeline-4": "it rises",
        "memory-2": "it rises",
        "dualpipe-4": "it rises",
        "interleaving-3": "it falls",
        "interleaving-4": "it rises",
        "split-backwards-3": "it rises",
    }


def test_what_is_said_once_a_step_is_done_holds_for_every_way_of_doing_it():
    def done(name):
        return [attempt for attempt in every_choice(STEPS[name]) if attempt.is_done]

    def values(attempts, figure):
        return [attempt.figure(figure).value for attempt in attempts]

    assert len(set(values(every_choice(STEPS["memory-3"]), "bubble"))) == 1
    first, *_, last = every_choice(STEPS["memory-4"])
    assert last.figure("peak_memory").value > 3.9 * first.figure("peak_memory").value
    assert last.figure("versus.peak_memory").value < 1.02 * first.figure("versus.peak_memory").value
    assert [each.chosen["dim"] for each in done("communication-3")] == [256, 512, 1024]
    assert [each.chosen["split"] for each in done("uneven-stages-3")] == [(8, 2)]
    assert STEPS["uneven-stages-4"].settings.split == (8, 2)
    on_cpu, on_gpu = every_choice(STEPS["real-gpus-2"])
    assert on_cpu.figure("step_time").value > 2000 * on_gpu.figure("step_time").value
    assert Attempt.of(STEPS["real-gpus-1"]).figure("speedup").value < 1
    assert min(values([on_cpu, on_gpu], "speedup")) > 1
    assert [each.chosen["schedule"] for each in done("real-gpus-3")] == ["zbv"]
    gpipe, recomputed, one_f_one_b, _ = values(every_choice(STEPS["real-gpus-4"]), "step_time")
    assert one_f_one_b <= 1.001 * gpipe < 0.8 * recomputed
    places = values(every_choice(STEPS["uneven-microbatches-3"]), "step_time")
    assert min(places) == places[2] and max(places) == places[0] == places[-1]
    assert Attempt.of(STEPS["uneven-microbatches-4"]).figure("speedup").value > 1.1
    (lost,) = done("split-backwards-4")
    assert lost.figure("bubble").value < lost.figure("versus.bubble").value


def test_what_is_said_of_a_timeline_holds():
    def timeline(name, **changes):
        step = STEPS[name]
        return Attempt.of(replace(step, settings=replace(step.settings, **changes))).timelines[0]

    path = critical_path(heavy := timeline("uneven-stages-2"))
    assert sum(span.duration for span in path if span.rank == 1) > 0.85 * heavy.makespan
    assert metrics.peak_microbatches(timeline("split-backwards-2")) == [4, 4, 4, 4]
    assert metrics.peak_microbatches(timeline("split-backwards-2", schedule="1f1b")) == [4, 3, 2, 1]
    for lane in timeline("split-backwards-3", schedule="zb-h2").lanes:
        assert lane.busy == lane.end - lane.starts[0]
