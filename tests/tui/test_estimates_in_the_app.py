from pipetui.settings.model import Settings
from pipetui.settings.plan_options import PlanOptions
from pipetui.settings.profiles import Profile, load_profile
from pipetui.tui.form.widget import Form
from tests.megatron_jobs import log_lines
from tests.tui.piloting import enter, open_app, sees, until

MODEL = Settings().updated({"model": "llama-3.1-8b", "gpu": "H100", "layers": 8, "microbatches": 2})


async def test_an_estimate_follows_the_form_and_run_offers_to_emulate_it(launcher):
    async with open_app(Profile(MODEL), launcher) as (app, pilot):
        await sees(app, "v 1 · estimated", "GiB, fits", "Memory on each H100")
        await pilot.press("right")
        await sees(app, "Rank 0 … ms")
        await pilot.press("i")
        await sees(app, "Matrix products reach 69%")
        await pilot.press("escape")
        await enter(pilot, "tensor_parallel", "3")
        await sees(app, "1, 2, 4 or 8.")
        await enter(pilot, "tensor_parallel", "2")
        await pilot.press("ctrl+r")
        await sees(app, "cannot train on this machine")
        await pilot.press("y")
        await sees(app, "emulated tokens/s", "finished")
        await pilot.press("f3")
        await sees(app, "GPipe … estimated", "Interleaved … ms … GiB, fits")


async def test_a_plans_settings_are_copied_and_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = PlanOptions(gpus=4, global_batch_size=8, for_="megatron", time_limit=0)
    async with open_app(Profile(MODEL, plan=options)) as (app, pilot):
        await pilot.press("f6", "ctrl+r")
        await sees(app, "The best setups that fit", "search done")
        await pilot.press("C", "c")
        await until(lambda: app.clipboard)
        assert app.clipboard == app.tab.state.plan.export().text
        await pilot.press("w", "enter")
        await until(lambda: list(tmp_path.glob("*.sh")))
    assert next(tmp_path.glob("*.sh")).read_text() == app.clipboard
    assert "--pipeline-model-parallel-layout" in app.clipboard


async def test_passing_a_model_on_the_way_to_another_leaves_nothing_behind():
    async with open_app() as (app, pilot):
        (form := app.tab.query_one(Form)).focus()
        form.state.go_to("model")
        await pilot.press("right", "right")
        await until(lambda: app.workspace.profile.settings.model == "llama-3.1-8b")
        assert app.workspace.profile.settings == Settings().updated({"model": "llama-3.1-8b"})


async def test_a_megatron_log_opens_by_its_content_and_is_saved_as_a_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (log := tmp_path / "stdout").write_text(text := "\n".join(log_lines()))
    async with open_app(size=(120, 44)) as (app, pilot):
        await pilot.press("ctrl+o")
        await pilot.type("stdout")
        await pilot.press("enter")
        await sees(app, "Its measured step is 3 s", "Your model", "TP traffic")
        await pilot.press("ctrl+s", "enter")
        await until(lambda: list(tmp_path.glob("*.toml")))
        assert (
            load_profile(next(tmp_path.glob("*.toml"))).settings == app.workspace.profile.settings
        )
    assert log.read_text() == text
