"""Choosing a source of costs, and what follows from the settings that it reads."""

import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from pipetui.jobs.preview import unused_costs
from pipetui.settings.model import COST_FIELDS, COST_ROWS, FIELDS, Settings
from pipetui.settings.plan_options import PLAN_FIELDS, PlanOptions
from pipetui.sources.choose import choose_source, predicting_sources
from pipetui.sources.gpu import GpuSource
from pipetui.sources.machine import MachineSource
from pipetui.sources.measured import MeasuredSource
from pipetui.sources.typed import TypedSource

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("settings", "for_plan", "chosen"),
    [
        ({}, None, TypedSource),
        ({"costs_from": "model"}, None, MachineSource),
        ({"costs_from": "model"}, "typed", TypedSource),
        ({"gpu": "H100"}, None, GpuSource),
        ({"model": "gpt2"}, "typed", GpuSource),
        ({"model": "gpt2"}, "timeline", MeasuredSource),
    ],
)
def test_the_source_is_the_one_that_is_asked_for(settings, for_plan, chosen):
    source = choose_source(Settings().updated(settings), PlanOptions(costs_from=for_plan))
    assert type(source) is chosen
    assert source.settings.has_model_or_gpu == (chosen is GpuSource)


@pytest.mark.parametrize("source", [*predicting_sources(), MeasuredSource])
def test_a_source_names_only_settings_that_exist(source):
    explained = {name for names in source.reasons for name in names}
    assert {*source.reads, *source.plan_reads, *explained} <= (FIELDS | PLAN_FIELDS).keys()


@pytest.mark.parametrize(
    ("settings", "locked"),
    [
        ({}, {}),
        ({"costs_from": "model"}, dict.fromkeys(COST_ROWS, "from model")),
        ({"gpu": "H100"}, dict.fromkeys(("costs_from", *COST_FIELDS), "estimated")),
    ],
)
def test_a_form_locks_the_costs_that_its_source_does_not_read(settings, locked):
    assert unused_costs(choose_source(Settings().updated(settings))) == locked


@pytest.mark.slow
def test_the_manuals_source_needs_one_file_and_one_line(tmp_path):
    package = shutil.copytree(ROOT / "pipetui", tmp_path / "pipetui")
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/architecture.md").read_text(), re.S
    )
    (package / "sources/flat.py").write_text(example)
    model = package / "settings/model.py"
    model.write_text(
        model.read_text().replace("COST_SOURCES = {", 'COST_SOURCES = {"flat": "flat",')
    )

    def run(flags):
        command = [sys.executable, "-m", "pipetui", *flags.split(), "--json"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    # Ten units take 3 ticks each, and one microbatch crosses the link twice.
    alone = "simulate --processes 2 --microbatches 1 --layers 4"
    assert json.loads(run(f"{alone} --costs-from flat").stdout)["makespan"] == 30
    (tmp_path / "flat.toml").write_text('[costs]\ncosts_from = "flat"\n')
    assert json.loads(run(f"{alone} flat.toml --latency 5").stdout)["makespan"] == 40
    assert "no effect on flat costs" in run("simulate flat.toml --heads 8").stderr
    plan = json.loads(run("plan flat.toml --layers 4 --for megatron --time-limit 0").stdout)
    assert dict(pairwise(plan["megatron"]["flags"]))["--num-layers"] == "4"
