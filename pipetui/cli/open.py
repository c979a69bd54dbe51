"""`pipetui open`."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipetui.cli import options, output
from pipetui.errors import InputError

if TYPE_CHECKING:
    from pipetui.timeline.following import News
    from pipetui.timeline.model import Timeline
    from pipetui.timeline.opened import Opened, Pipeline, Progress

# A script may leave the recorder and enter it again, so "finished" has to last a moment.
_SETTLED_SECONDS = 2.0


@click.command("open", short_help="View a recording or a torch.profiler trace.")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--follow", is_flag=True, help="Keep reading a job that is running, or about to.")
@click.option(
    "--pipeline",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Which data-parallel replica to show, from 1.",
)
@click.option("--step", type=click.IntRange(1), metavar="N", help="Print this step, not the last.")
@options.json_flag
@click.option("--spans", is_flag=True, help="With --json, add every action's start and end.")
@options.export_flag
def command(
    paths: tuple[Path, ...],
    follow: bool,
    pipeline: int,
    step: int | None,
    as_json: bool,
    spans: bool,
    export: Path | None,
) -> int:
    """View a recording, torch.profiler's traces, or a trace that pipetui exported.

    Each PATH is a rank's file or a folder of them. On a terminal this opens the app. In a pipe,
    or with --json, --step or --export, it prints the last whole step; with --follow it prints a
    line for each step until the job ends.

    \b
    Examples:
      pipetui open runs/today
      pipetui open runs/today --follow
      pipetui open traces/rank0.json.gz traces/rank1.json.gz --export step.svg
    """
    from pipetui.timeline.following import Follower

    if spans and not as_json:
        raise click.UsageError("--spans goes with --json.")
    if follow and (step or export):
        raise click.UsageError(
            "--step and --export take one step, so they do not go with --follow."
        )
    if sys.stdin.isatty() and sys.stdout.isatty() and not (as_json or step or export):
        return _open_app(list(paths), follow, pipeline - 1)
    printer = _Printer(pipeline - 1, as_json, spans)
    if follow:
        _follow(paths, printer)
        return 0
    with _progress_bar() as progress:
        news = Follower(paths).poll(progress)
    printer.print_once(news, step, export)
    return 0


def _open_app(paths: list[Path], follow: bool, index: int) -> int:
    from pipetui.settings.profiles import Profile
    from pipetui.timeline.opening import find_files
    from pipetui.tui.launch import launch
    from pipetui.tui.recording_screen import RecordingScreen

    if not follow:
        find_files(paths)  # a wrong name is better said here than on a screen
    return launch(Profile(), RecordingScreen(paths, follow, pipeline=index))


@contextmanager
def _progress_bar() -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import Progress

    with Progress(console=output.console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@dataclass
class _Printer:
    index: int
    as_json: bool
    spans: bool

    def print_once(self, news: "News", step: int | None, export: Path | None) -> None:
        from pipetui.render.recordings import pipeline_name, step_figures
        from pipetui.timeline.opened import no_such_pipeline

        if (opened := news.opened) is None:
            raise InputError(news.lacking)
        if self.index >= len(opened.pipelines):
            raise InputError(no_such_pipeline(opened, self.index))
        pipeline, silence = opened.pipelines[self.index], news.silences[self.index]
        timeline = pipeline.step_numbered(step) if step else pipeline.require_latest()
        output.warn(opened.notes)
        if name := pipeline_name(opened, self.index):
            output.warn([f"This is {name}. --pipeline picks another."])
        output.export(timeline, export)
        if self.as_json:
            output.warn(timeline.notes)
            self.print_json(opened, timeline, silence)
            return
        output.print_timeline(timeline, step_figures(pipeline, timeline))
        if not pipeline.is_finished:
            click.echo()
            self.print_standings(pipeline, silence)

    def print_json(self, opened: "Opened", timeline: "Timeline", silence: float) -> None:
        from pipetui.timeline.following import report

        output.print_json(report(opened, self.index, timeline, silence, spans=self.spans))

    def print_step(self, opened: "Opened", timeline: "Timeline", silence: float) -> None:
        from pipetui.render.recordings import step_figures
        from pipetui.render.timeline import heading

        if self.as_json:
            self.print_json(opened, timeline, silence)
        else:
            figures = step_figures(opened.pipelines[self.index], timeline)
            click.echo(f"{heading(timeline)}: {', '.join(map(' '.join, figures))}")

    def print_standings(self, pipeline: "Pipeline", silence: float) -> None:
        from pipetui.render.figures import palette_for
        from pipetui.render.recordings import standings_table
        from pipetui.timeline.following import diagnosis

        console = output.console(stderr=self.as_json)
        console.print(diagnosis(pipeline, silence))
        console.print(standings_table(pipeline, palette_for(console)))


def _follow(paths: Sequence[Path], printer: _Printer) -> None:
    from pipetui.timeline.following import POLL_SECONDS, Follower, is_stuck
    from pipetui.timeline.opened import RECORDING, no_such_pipeline

    follower = Follower(paths)
    printed: tuple[Timeline, ...] | None = None
    lacking, reported = "", None
    while True:
        news = follower.poll()
        opened, was_lacking = news.opened, lacking
        if opened and opened.kind != RECORDING:
            output.warn(["A trace does not grow, so there is nothing to follow."])
            printer.print_once(news, None, None)
            return
        if opened is None or printer.index >= len(opened.pipelines):
            lacking = no_such_pipeline(opened, printer.index) if opened else news.lacking
            if opened and all(pipeline.is_finished for pipeline in opened.pipelines):
                raise InputError(lacking)
            output.warn([f"Waiting. {lacking}"] * (lacking != was_lacking))
            printed = ()
        else:
            pipeline, silence = opened.pipelines[printer.index], news.silences[printer.index]
            printed = pipeline.steps[:-1] if printed is None else printed
            for timeline in (step for step in pipeline.steps if step not in printed):
                printer.print_step(opened, timeline, silence)
            printed = pipeline.steps
            is_settled = silence > _SETTLED_SECONDS
            if is_stuck(pipeline, silence) and is_settled and reported != pipeline.standings:
                reported = pipeline.standings
                printer.print_standings(pipeline, silence)
                if printer.as_json and pipeline.latest:
                    printer.print_json(opened, pipeline.latest, silence)
            if is_settled and (pipeline.is_finished or pipeline.has_failed):
                return
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)
