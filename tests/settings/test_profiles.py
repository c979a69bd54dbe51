import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from pipetui.base.errors import InputError
from pipetui.jobs.job import make_job
from pipetui.settings.model import FIELDS, Settings
from pipetui.settings.profiles import (
    Profile,
    bundled_profiles,
    find_profile,
    load_profile,
    summary_of,
)
from pipetui.settings.saving import save_profile
from tests.support import prediction_of

SAMPLE = Path(__file__).parents[1] / "samples" / "profile-v1.toml"
TEXT = SAMPLE.read_text()


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(SAMPLE, tmp_path / "mine.toml"))


def edited(profile, **changes):
    return replace(profile, settings=profile.settings.updated(changes))


def test_version_1_opens_whole():
    profile, written = load_profile(SAMPLE), tomli.loads(TEXT)
    for table in ("pipeline", "model", "run", "costs"):
        assert written[table].items() <= profile.settings.as_dict().items()
    assert profile.axes == {"schedule": ("gpipe", "1f1b", "interleaved"), "heads": (4, 8)}
    assert (profile.sweep.baseline, profile.plan.time_limit) == ("1f1b", 3)


@pytest.mark.parametrize("name", bundled_profiles())
def test_bundled_profiles_open_by_name_and_can_run(name):
    profile = load_profile(find_profile(name))
    assert profile.is_bundled
    assert summary_of(profile.path)
    if (settings := profile.settings).has_model_or_gpu:
        estimate = prediction_of(settings).estimate
        assert estimate.fits
        assert estimate.setup.degrees.gpus == profile.plan.gpus
        assert estimate.global_batch_size == profile.plan.global_batch_size
    else:
        assert make_job(settings).schedule.size


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n\r\n").encode(),
        TEXT.upper().encode(),
        TEXT.replace(" = ", "\xa0=\xa0").encode(),
        TEXT.replace("= 8", '= " 8 "').replace("virtual_stages", "  virtual-stages").encode(),
    ],
)
def test_files_as_people_save_them(saved, path):
    path.write_bytes(saved)
    profile = load_profile(path)
    assert profile == load_profile(SAMPLE)
    changed = edited(profile, processes=1, virtual_stages=4)
    assert load_profile(save_profile(changed, path).path) == changed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[pipeline]\n\nmicrobatch = 4", r"line 3: .*Did you mean microbatches\?"),
        ("[pipline]\nprocesses = 4", r"line 1: .*Did you mean pipeline\?"),
        ("[model]\nsteps = 4", r"line 2: steps belongs under \[run\]"),
        ('[pipeline]\nschedule = "gpip"', r"line 2: .*Did you mean gpipe\?"),
        ("[pipeline]\nprocesses = 2.5", "processes must be a whole number"),
        ("[pipeline]\nprocesses = true", "processes must be a number"),
        ("[pipeline]\nprocesses = 0", "processes must be from 1 to 1,024"),
        ("[pipeline]\nprocesses = 2\nProcesses = 3", "given twice"),
        ("[model]\nheads = 2\n[Model]\nheads = 4", "heads is given twice"),
        ("\nsteps = 4", r"line 2: steps belongs under \[run\]"),
        ("[sweep]\nbatch_size = [8]\nmicrobatch_size = [1]", "line 3: .* not both"),
        ("[costs]\nforward = nan", "forward must be a number"),
        ("[run]\nbatch_size = 8\nmicrobatch_size = 1", "line 3: .* not both"),
        ("[sweep]\nheads = []", "at least one value"),
        ("version = 2", "upgrade"),
        ("[run\n", "not valid TOML.*line 1"),
    ],
)
def test_a_fault_names_the_file_the_line_and_the_cause(text, expected, path):
    path.write_text(text)
    with pytest.raises(InputError, match=f"mine.toml.*{expected}"):
        load_profile(path)


@given(st.sampled_from(list(FIELDS)), st.text() | st.floats() | st.integers() | st.lists(st.none()))
def test_any_value_is_read_or_refused(name, raw):
    try:
        settings = Settings().updated({name: raw})
    except InputError as error:
        assert FIELDS[name].key in str(error)
    else:
        assert Settings().updated(settings.as_dict()) == settings


def test_saving_changes_only_what_changed(path):
    save_profile(edited(load_profile(path), schedule="zbv", dim=None), path)
    assert path.read_text() == TEXT.replace('= "interleaved" ', '= "zbv" ').replace(
        "dim = 64\n", ""
    )


def test_either_size_replaces_the_other(path):
    save_profile(edited(load_profile(path), microbatch_size=3), path)
    settings = load_profile(path).settings
    assert (settings.microbatch_size, settings.batch_size) == (3, None)


def test_a_new_profile_has_a_version_and_reads_back(tmp_path):
    profile = replace(load_profile(SAMPLE), path=None)
    saved = save_profile(profile, tmp_path / "new.toml")
    assert saved.path.read_text().startswith("version = 1")
    assert load_profile(saved.path) == profile


def test_a_schedule_file_stays_found_wherever_the_profile_goes(tmp_path):
    profile = edited(Profile(), schedule=str(tmp_path / "order.csv"))
    saved = save_profile(profile, tmp_path / "a.toml")
    assert 'schedule = "order.csv"' in saved.path.read_text()
    (tmp_path / "elsewhere").mkdir()
    assert load_profile(save_profile(saved, tmp_path / "elsewhere" / "b.toml").path) == profile


def test_a_failed_save_loses_nothing(path, monkeypatch):
    def full_disk(_fd):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="no space left"):
        save_profile(edited(load_profile(path), steps=9), path)
    assert path.read_text() == TEXT
    assert list(path.parent.iterdir()) == [path]


def test_a_file_broken_in_an_editor_is_not_overwritten(path):
    profile = load_profile(path)
    path.write_text("half an [edit")
    with pytest.raises(InputError, match="Not saved"):
        save_profile(profile, path)
    assert path.read_text() == "half an [edit"
