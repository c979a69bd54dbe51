"""`pipetui open`."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from pipetui.cli import options, output
from pipetui.errors import InputError
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.recording import pipeline_name, rank_status_table, step_figures
from pipetui.render.timeline.picture import heading
from pipetui.settings.profiles import Profile
from pipetui.timeline.model import Timeline
from pipetui.traces.follow import POLL_SECONDS, Follower, PollResult, diagnosis, is_stuck, report
from pipetui.traces.load import find_files
from pipetui.traces.loaded import RECORDING, LoadedJob, Pipeline, no_such_pipeline

# A script may leave the recorder and enter it again, so "finished" has to last a moment.
_SETTLED_SECONDS = 2.0


@click.command("open")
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
@options.spans_flag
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
    options.check_spans(spans, as_json)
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
    with output.progress("Reading", with_time=True) as show:
        polled = Follower(paths).poll(lambda done, total: show(completed=done, total=total))
    printer.print_once(polled, step, export)
    return 0


def _open_app(paths: list[Path], follow: bool, index: int) -> int:
    from pipetui.tui.launch import launch
    from pipetui.tui.recording.screen import RecordingScreen

    if not follow:
        find_files(paths)  # a wrong name is better said here than on a screen
    return launch(Profile(), RecordingScreen(paths, follow, pipeline=index))


@dataclass
class _Printer:
    index: int
    as_json: bool
    spans: bool

    def print_once(self, polled: PollResult, step: int | None, export: Path | None) -> None:
        if (loaded := polled.loaded) is None:
            raise InputError(polled.missing_reason)
        if self.index >= len(loaded.pipelines):
            raise InputError(no_such_pipeline(loaded, self.index))
        pipeline, silence = loaded.pipelines[self.index], polled.silences[self.index]
        timeline = pipeline.step_numbered(step) if step else pipeline.require_latest()
        output.warn(loaded.notes)
        if name := pipeline_name(loaded, self.index):
            output.warn([f"This is {name}. --pipeline picks another."])
        output.export(timeline, export)
        if self.as_json:
            output.warn(timeline.notes)
            self.print_json(loaded, timeline, silence)
            return
        output.print_timeline(timeline, step_figures(pipeline, timeline))
        if not pipeline.is_finished:
            click.echo()
            self.print_rank_statuses(pipeline, silence)

    def print_json(self, loaded: LoadedJob, timeline: Timeline, silence: float) -> None:
        output.print_json(report(loaded, self.index, timeline, silence, spans=self.spans))

    def print_step(self, loaded: LoadedJob, timeline: Timeline, silence: float) -> None:
        if self.as_json:
            self.print_json(loaded, timeline, silence)
        else:
            figures = step_figures(loaded.pipelines[self.index], timeline)
            click.echo(
                f"{heading(timeline, with_shape=False)}: {', '.join(map(' '.join, figures))}"
            )

    def print_rank_statuses(self, pipeline: Pipeline, silence: float) -> None:
        console = output.console(stderr=self.as_json)
        console.print(diagnosis(pipeline, silence))
        console.print(rank_status_table(pipeline, palette_for(console)))


def _follow(paths: Sequence[Path], printer: _Printer) -> None:
    follower = Follower(paths)
    printed: tuple[Timeline, ...] | None = None
    missing_reason, reported = "", None
    while True:
        polled = follower.poll()
        loaded, earlier_reason = polled.loaded, missing_reason
        if loaded and loaded.kind != RECORDING:
            output.warn(["A trace does not grow, so there is nothing to follow."])
            printer.print_once(polled, None, None)
            return
        if loaded is None or printer.index >= len(loaded.pipelines):
            missing_reason = (
                no_such_pipeline(loaded, printer.index) if loaded else polled.missing_reason
            )
            if loaded and all(pipeline.is_finished for pipeline in loaded.pipelines):
                raise InputError(missing_reason)
            output.warn([f"Waiting. {missing_reason}"] * (missing_reason != earlier_reason))
            printed = ()
        else:
            pipeline, silence = loaded.pipelines[printer.index], polled.silences[printer.index]
            printed = pipeline.steps[:-1] if printed is None else printed
            for timeline in (step for step in pipeline.steps if step not in printed):
                printer.print_step(loaded, timeline, silence)
            printed = pipeline.steps
            is_settled = silence > _SETTLED_SECONDS
            if is_stuck(pipeline, silence) and is_settled and reported != pipeline.statuses:
                reported = pipeline.statuses
                printer.print_rank_statuses(pipeline, silence)
                if printer.as_json and pipeline.latest:
                    printer.print_json(loaded, pipeline.latest, silence)
            if is_settled and (pipeline.is_finished or pipeline.has_failed):
                return
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)
