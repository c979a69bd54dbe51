from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from tests.tui.piloting import enter, open_app, screen_text, sees


async def test_it_opens_on_three_schedules_and_stars_the_fastest():
    async with open_app() as (app, pilot):
        await pilot.press("2")
        await sees(app, "GPipe · predicted", "1F1B · predicted", "★ 16.5", "42.9%")


async def test_the_plots_find_the_crossover_for_either_hand_off_cost():
    async with open_app() as (app, pilot):
        await pilot.press("2", "p")
        await sees(app, "GPipe takes over from Interleaved at latency 0.563", "GPipe = 1F1B")
        await pilot.press("o")
        await sees(app, "x: hand-off overhead")


async def test_a_schedule_that_does_not_fit_the_form_is_left_out():
    async with open_app() as (app, pilot):
        await pilot.press("2")
        await enter(pilot, "microbatches", "9")
        await sees(app, "Interleaved is left out")


async def test_only_like_predictions_are_ranked_and_a_short_screen_has_the_table():
    async with open_app(Profile(Settings(latency=1.0)), size=(80, 24)) as (app, pilot):
        await pilot.press("a")
        await sees(app, "at its own costs")
        app.tab.choices.select("1f1b")
        await pilot.press("t")
        await sees(app, "hand-offs", " 27 ")
        assert "★" not in screen_text(app)
