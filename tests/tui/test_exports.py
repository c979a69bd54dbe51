import csv
from xml.etree import ElementTree

import pytest

from pipetui.history.store import open_history
from pipetui.settings.profiles import find_profile, load_profile
from tests.history.made_up import store_run
from tests.tui.piloting import open_app, screen_text, sees, until


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


async def export(pilot, path, choice=0):
    await pilot.press("x")
    await sees(pilot.app, "End the name with")
    await pilot.press(*["down"] * choice)
    await pilot.type(path.name)
    await pilot.press("enter")
    await until(path.exists)
    return path


def words_in(svg):
    return "\n".join(ElementTree.parse(svg).getroot().itertext())


async def test_compare_exports_all_its_timelines_its_table_and_its_charts(folder):
    async with open_app() as (app, pilot):
        await pilot.press("2")
        await sees(app, "★")
        words = words_in(await export(pilot, folder / "all.svg"))
        assert all(f"{name} · P 2" in words for name in ("GPipe", "1F1B", "Interleaved"))
        rows = list(csv.DictReader((await export(pilot, folder / "all.csv")).open()))
        assert [float(row["makespan"]) for row in rows] == [27, 27, 25.5]
        assert (await export(pilot, folder / "one.csv", 3)).read_text().startswith("0F0,0F1,0B0")
        await pilot.press("x", *"all.json.gz", "enter")
        await sees(app, "Cannot export to all.json.gz")
        await pilot.press("escape", "g")
        await sees(app, "GPipe = 1F1B")
        words = words_in(await export(pilot, folder / "held.svg", 1))
        assert "peak (microbatches)" in words and "Microbatches M" in words and "P = 2" in words


async def test_every_other_tab_exports_what_it_shows(folder):
    with open_history(write=True) as history:
        store_run(history, 2500, schedule="gpipe")
    async with open_app() as (app, pilot):
        await sees(app, "2,500")
        assert "tokens/s" in words_in(await export(pilot, folder / "runs.svg", 1))
        await pilot.press("3")
        await sees(app, "25.5 ticks")
        assert "Interleaved & 25.5 ticks" in (await export(pilot, folder / "sweep.tex")).read_text()
        await pilot.press("4")
        await sees(app, "1 entry")
        assert "2,500" in (await export(pilot, folder / "list.md")).read_text()
        assert (await export(pilot, folder / "list.pdf")).read_bytes().startswith(b"%PDF")
        await pilot.press("5", "x")
        await until(lambda: "nothing to export" in str(list(app._notifications)))
        await pilot.press("ctrl+r")
        await sees(app, "search done")
        assert "| ZBV | 24.5 ticks" in (await export(pilot, folder / "plan.md")).read_text()
        await pilot.press("6", "enter")
        assert (await export(pilot, folder / "lesson.png")).read_bytes().startswith(b"\x89PNG")


async def test_an_estimate_has_one_word_on_its_error_and_exports_its_memory(folder):
    async with open_app(load_profile(find_profile("llama-70b"))) as (app, pilot):
        await sees(app, "estimated step", "i Details")
        assert "on average" not in screen_text(app)
        words = words_in(await export(pilot, folder / "memory.svg", 1))
        assert "memory (GiB)" in words and "model = llama-3.1-70b" in words
        await pilot.press("2")
        await sees(app, "MFU", "45.0%")
        assert "on average" not in screen_text(app)
        await pilot.press("i")
        await sees(app, "on average")
