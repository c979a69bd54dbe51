"""Megatron's layout strings, against what Megatron makes of them."""

import json
from pathlib import Path

import pytest

from pipetui.base.errors import InputError
from pipetui.settings.layout import stages_of
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile, load_profile
from pipetui.settings.saving import save_profile
from tests.support import prediction_of

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "megatron-layouts.json"
DEEPSEEK = {"model": "deepseek-v3", "processes": 16, "microbatches": 16}


def predicted(**values):
    return prediction_of(Settings().updated(DEEPSEEK | values))


def test_a_layout_gives_the_split_and_v_and_interleaves():
    own = predicted(layout="Et*3|(tt|)*29,m|L")
    theirs = predicted(schedule="interleaved", virtual_stages=2, split="7,29x4,1,1")
    assert own.answer() == theirs.answer()


def test_a_stage_may_be_empty():
    prediction = predicted(layout="Et*61|||mL", processes=4)
    assert prediction.costs.parameters[1:3] == (0, 0)
    assert prediction.memory_bytes[1] == 0 < prediction.step_seconds


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"layout": "Et*61|L", "processes": 2}, "set mtp_layers to 0"),
        ({"layout": "Et*60|mL", "processes": 2}, "places 60 layers, but the model has 61"),
        ({"layout": "Et*61|mL"}, "2 stages, which 16 ranks cannot share"),
        ({"layout": "Et*61|mL", "processes": 2, "virtual_stages": 2}, "but v is 2"),
        ({"layout": "Et*61|mL", "processes": 2, "schedule": "zbv"}, "the pipeline has 4"),
        ({"layout": "Et*61|mL", "split": "123,2"}, "not both"),
        ({"layout": "Et*61 | mL"}, 'cannot have " "'),
        ({"layout": "(Et*61|)mL"}, r'cannot have "\("'),
        ({"layout": "Emt*61L"}, "then every t, then every m"),
        ({"layout": f"E(t*999|)*{'9' * 5000}L"}, "up to 20,000"),
    ],
)
def test_a_wrong_layout_is_refused_with_its_fault(values, words):
    with pytest.raises(InputError, match=words):
        predicted(**values)


def test_a_layout_and_a_split_replace_each_other_in_a_saved_profile(tmp_path):
    first = Settings().updated(DEEPSEEK | {"split": "123,2", "for": "megatron"})
    profile = save_profile(Profile(first), path := tmp_path / "job.toml")
    second = first.updated({"layout": "Et*61|mL"})
    save_profile(Profile(second, path=profile.path), path)
    assert (load_profile(path).settings, second.split) == (second, None)
    assert 'for = "megatron"' in path.read_text()


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference folder is not here")
def test_each_layout_is_read_as_megatron_reads_it():
    cases = json.loads(REFERENCE.read_text())["layouts"]
    for case in cases:
        layout, stages = case["layout"], case.get("stages")
        values = {"layout": layout, "layers": case["num_layers"], "processes": case["pp"]}
        values |= {"mtp_layers": case["mtp_num_layers"] or 0, "microbatches": case["pp"]}
        # Megatron lets E and L stand further in, though it cannot train so.
        if case["parser_accepts"] and "E" in stages[0] and "L" in stages[-1]:
            assert stages_of(layout) == stages
            assert predicted(**values).schedule.virtual_stages == case["v"]
        elif layout and case.get("rule") != "mtp_position":
            with pytest.raises(InputError):
                predicted(**values)
    assert len(cases) > 50
