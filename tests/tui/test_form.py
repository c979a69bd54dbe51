from textual.events import Paste

from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from tests.tui.piloting import enter, open_app, screen_text, sees, until


async def click_on(pilot, label, mark):
    rows = screen_text(pilot.app).splitlines()
    y = next(y for y, row in enumerate(rows) if label in row[:31])
    await pilot.click(offset=(rows[y].index(mark), y))


async def test_arrows_and_clicks_step_and_auto_shows_what_it_came_to():
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+f", "down", "right", "down", "left")
        await sees(app, "1F1B · P 3 · M 7")
        await click_on(pilot, "Heads", "›")
        await sees(app, "160 auto")
        await click_on(pilot, "Dim", "‹")
        await until(lambda: app.workspace.profile.settings.dim == 120)
        assert "Latency" not in screen_text(app)
        await click_on(pilot, "Costs", "Costs")
        await sees(app, "Latency")
        await click_on(pilot, "Schedule", "1F1B")
        await sees(app, "CSV file")
        await pilot.press("up", "enter")
        await sees(app, "GPipe · P 3")


async def test_a_fixed_v_is_greyed_out_and_the_typed_one_comes_back():
    async with open_app(Profile(Settings("interleaved", virtual_stages=4))) as (app, pilot):
        await pilot.press("ctrl+f", "left")
        await sees(app, "1F1B · P 2 · M 8 · v 1", "1, fixed")
        assert (app.tab.notice.text, app.workspace.profile.settings.virtual_stages) == ("", None)
        await pilot.press("right")
        await sees(app, "Interleaved · P 2 · M 8 · v 4")


async def test_an_offered_group_size_works_and_waits_while_another_schedule_is_chosen():
    async with open_app(Profile(Settings("interleaved", 4, 9))) as (app, pilot):
        await until(lambda: "keep it with Group size 5" in app.tab.notice.text)
        await enter(pilot, "group_size", "5")
        await sees(app, "Interleaved · P 4 · M 9")
        app.tab.form.state.go_to("schedule")
        await pilot.press("enter")
        await sees(app, "Classic", "Zero bubble", "Low memory")
        await pilot.press("down", "enter")
        await sees(app, "Looped BFS · P 4 · M 9")
        assert app.workspace.profile.settings.group_size is None
        await pilot.press("left")
        await sees(app, "Interleaved · P 4 · M 9")


async def test_bad_input_dims_the_timeline_and_is_named_as_the_form_names_it():
    async with open_app() as (app, pilot):
        await enter(pilot, "sequence_length", "vocab_size")
        await sees(app, 'Sequence must be a number, not "vocab_size"', "rank 1", "out of date")
        await pilot.press("ctrl+u", "1", "2", "backspace", "6")
        app.post_message(Paste("0\n"))
        await until(lambda: app.workspace.profile.settings.sequence_length == 160)
        await until(lambda: not app.tab.panel.playback.is_stale)


async def test_escape_leaves_the_form_and_its_key_hides_it():
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+f")
        await sees(app, "Hide form")
        await pilot.press("escape")
        assert app.tab.panel.has_focus
        await pilot.press("ctrl+f", "ctrl+f")
        await until(lambda: "Processes" not in screen_text(app))
        await pilot.press("ctrl+f")
        await sees(app, "Processes")


async def test_typing_replaces_a_value_after_coming_back_to_it():
    async with open_app() as (app, pilot):
        await pilot.press("ctrl+f", "down", "3", "escape", "ctrl+f", "4")
        await sees(app, "1F1B · P 4 ")


async def test_a_real_models_groups_show_only_once_there_is_one():
    async with open_app() as (app, pilot):
        await sees(app, "Real model")
        assert "Parallelism" not in screen_text(app)
        app.workspace.choose(Settings().updated({"model": "gpt2", "data_parallel": 2}))
        await sees(app, "Tensor TP", "▸ Saving memory", "▸ Cluster")
        await pilot.press("f6")
        await sees(app, "GPUs…4 auto", "Global batch…16 auto")


async def test_a_sweeps_field_steps_while_it_holds_one_value():
    async with open_app() as (app, pilot):
        await pilot.press("f4")
        await enter(pilot, "microbatches", "4")
        await pilot.press("right")
        await sees(app, "Microbatches M…‹ 5 ›", "18 ticks")
        await enter(pilot, "microbatches", "4,8")
        await pilot.press("left", "1")
        assert app.tab.form.fields.state.texts["microbatches"] == "4,18"
