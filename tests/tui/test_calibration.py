import pytest

from pipetui.costs.calibration_store import MachineKey, load_calibration
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile
from pipetui.tui.messages import CalibrationChanged
from tests.support import install_calibration, tiny
from tests.tui.piloting import choose_command, enter, open_app, sees, until


async def test_a_calibration_waits_for_a_run_and_then_stands_beside_it(launcher, short_course):
    async with open_app(Profile(tiny(costs_from="model")), launcher) as (app, pilot):
        await sees(app, "not calibrated yet", "11.1%")
        await choose_command(pilot, "Calibrate", "Measure it again")
        await until(lambda: app.workspace.calibration)
        calibration = app.workspace.calibration
        app.tab.start()
        assert calibration.paused.is_set()
        await sees(app, "finished", "1F1B · … · measured", "predicted tokens/s")
        await pilot.press("i")
        await sees(app, "The ideal bubble, with free hand-offs, is 11.1%. For this machine")
        assert app.tab.state.preview.prediction.step_seconds


async def test_a_typed_width_changes_the_prediction_here_and_in_compare(calibration):
    async with open_app(Profile(Settings(costs_from="model"))) as (app, pilot):
        await sees(app, "predicted tokens/s", "8.0 MiB")
        await enter(pilot, "heads", "8")
        await sees(app, "16.1 MiB")
        await pilot.press("f3")
        await sees(app, "16.1 MiB")
        await pilot.press("g", "v", "v", "v")
        await sees(app, "Speedup over GPipe", "1F1B wins on", "Interleaved from dim")


async def test_the_app_calibrates_when_a_prediction_first_needs_it(launcher, short_course):
    async with open_app(Profile(tiny()), launcher, warm=True) as (app, pilot):
        await pilot.press("f3", "f2")
        await sees(app, "1F1B · … · predicted")
        assert (app.workspace.calibration, load_calibration(MachineKey.here())) == (None, None)
        app.workspace.choose(tiny(costs_from="model"))
        await sees(app, "predicted tokens/s")
        assert load_calibration(MachineKey.here())


@pytest.mark.parametrize("tab", ["f2", "f3"])
async def test_the_end_of_a_calibration_moves_neither_the_cursor_nor_the_focus(tab):
    async with open_app(Profile(Settings(costs_from="model"))) as (app, pilot):
        await pilot.press(tab)
        await sees(app, "27 ticks")
        await pilot.press(*["right"] * 8, "down", "plus")
        playback, focused = app.tab.panel.playback, app.focused
        share = playback.cursor / playback.scene.extent
        install_calibration()
        app.post_message(CalibrationChanged())
        await until(lambda: playback.stack[0].in_seconds)
        assert playback.cursor / playback.scene.extent == pytest.approx(share)
        assert (playback.row, app.focused) == (1, focused) and playback.scene.window
