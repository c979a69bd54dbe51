"""`pipetui open`."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from pipetui.base.errors import InputError
from pipetui.cli import options, output
from pipetui.render.job_map import JobMap
from pipetui.render.reports import findings
from pipetui.render.reports.figures import palette_for
from pipetui.render.reports.recording import pipeline_name, rank_status_table, step_figures
from pipetui.render.timeline.picture import heading
from pipetui.settings.profiles import Profile
from pipetui.system.exits import EXIT_FAILED
from pipetui.system.streams import is_interactive, output_error
from pipetui.timeline.model import Timeline
from pipetui.traces.findings.analysis import Analysis
from pipetui.traces.follow import POLL_SECONDS, Follower, PollResult, diagnosis, is_stuck, report
from pipetui.traces.load import find_files
from pipetui.traces.loaded import RECORDING, LoadedJob, Pipeline, no_such_pipeline

# A script may leave the recorder and enter it again, so "finished" has to last a moment.
_SETTLED_SECONDS = 2.0
# With its title and its caption, the map fits a screen of 80 × 24.
_MAP_WIDTH, _MAP_LINES = 80, 20


@click.command("open")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--follow", is_flag=True, help="Keep reading a job that is running, or about to.")
@options.pipeline_flag("the stuck or slowest one")
@click.option("--step", type=click.IntRange(1), metavar="N", help="Print this step, not the last.")
@click.option(
    "--pass",
    "pass_",
    type=click.IntRange(1),
    metavar="N",
    help="With --step, where a profiler's step ran the schedule several times.",
)
@options.json_flag
@options.spans_flag
@options.export_flag
def command(
    paths: tuple[Path, ...],
    follow: bool,
    pipeline: int | None,
    step: int | None,
    pass_: int | None,
    as_json: bool,
    spans: bool,
    export: Path | None,
) -> int:
    """View a recording, torch.profiler's traces, a job's Chrome trace, or pipetui's export.

    Each PATH is a rank's file or a folder of them. On a terminal this opens the app. In a pipe,
    or with --json, --step or --export, it prints the findings, the map of the ranks and the last
    training step. With --follow it prints a line for each step until the job ends, and exits with 1
    if that failed.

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
    if pass_ and not step:
        raise click.UsageError("--pass goes with --step.")
    if is_interactive() and not (as_json or step or export):
        return _open_app(list(paths), follow, pipeline)
    printer = _Printer(pipeline, as_json, spans)
    if follow:
        return _follow(paths, printer)
    gc.disable()  # as it is while reading: the process ends soon after
    with output.progress("Reading", with_time=True) as show:
        follower = Follower(paths, wanted=step)
        polled = follower.poll(lambda done, total: show(completed=done, total=total))
    printer.print_once(polled, step, pass_, export)
    output.skip_freeing(follower, polled)
    return 0


def _open_app(paths: list[Path], follow: bool, number: int | None) -> int:
    from pipetui.tui.launch import launch
    from pipetui.tui.recording.screen import RecordingScreen

    if not follow:
        find_files(paths)  # a wrong name is better said here than on a screen
    index = None if number is None else number - 1
    return launch(Profile(), RecordingScreen(paths, follow, pipeline=index))


@dataclass
class _Printer:
    """Prints a job's steps, as text or as JSON."""

    # The pipeline to print, from 1, if one was asked for.
    number: int | None
    as_json: bool
    spans: bool

    def print_once(
        self,
        polled: PollResult,
        step: int | None = None,
        pass_: int | None = None,
        export: Path | None = None,
    ) -> None:
        if (loaded := polled.loaded) is None:
            raise InputError(polled.missing_reason)
        index = loaded.index_of(self.number)
        pipeline, silence = loaded.pipelines[index], polled.silences[index]
        timeline = pipeline.step_numbered(step, pass_) if step else pipeline.latest
        output.warn(loaded.all_notes)
        if name := pipeline_name(loaded, index):
            output.note(f"This is {name}. --pipeline picks another.")
        if export:
            output.export(timeline or pipeline.require_latest(), export, loaded)
        if self.as_json:
            output.warn(timeline.notes if timeline else ())
            output.print_json(report(loaded, index, timeline, silence, spans=self.spans))
            return
        if timeline is None:
            click.echo("The recording has no step to show.")
            self.print_rank_statuses(pipeline, silence)
            return
        has_stopped = is_stuck(pipeline, silence)
        if has_stopped:
            self.print_rank_statuses(pipeline, silence)
            click.echo()
        self.print_findings(loaded.analysis)
        output.print_timeline(timeline, step_figures(loaded, index, timeline))
        if loaded.analysis.between:
            out = output.console()
            out.print("", findings.between_table(loaded.analysis, palette_for(out)))
        if not (pipeline.is_finished or has_stopped):
            click.echo()
            self.print_rank_statuses(pipeline, silence)

    def print_findings(self, analysis: Analysis) -> None:
        if analysis.steps and not self.as_json:
            out = output.console()
            palette = palette_for(out)
            out.print(findings.title(analysis), style="bold")
            out.print(findings.findings_table(analysis, palette))
            out.print(findings.account(analysis, palette), end="\n\n")
            if len(analysis.gains) > 1:
                job_map = JobMap(analysis.gains, min(out.width, _MAP_WIDTH), _MAP_LINES)
                out.print(job_map.title, style="bold")
                for line in (*job_map.lines(palette), job_map.legend(palette)):
                    out.print(line)
                out.print(job_map.headline, end="\n\n")

    def print_step(self, loaded: LoadedJob, index: int, timeline: Timeline, silence: float) -> None:
        if self.as_json:
            output.print_json(report(loaded, index, timeline, silence, spans=self.spans))
        else:
            figures = ", ".join(map(" ".join, step_figures(loaded, index, timeline)))
            click.echo(f"{heading(timeline, with_shape=False)}: {figures}")

    def print_rank_statuses(self, pipeline: Pipeline, silence: float) -> None:
        console = output.console(stderr=self.as_json)
        console.print(diagnosis(pipeline, silence))
        console.print(rank_status_table(pipeline, palette_for(console)))


def _follow(paths: Sequence[Path], printer: _Printer) -> int:
    """Returns the exit code."""
    follower, number = Follower(paths), printer.number
    # By time, as a step is made again once its replicas are in, and a new run counts from 1 again.
    printed: set[object] | None = None
    missing_reason, reported = "", None
    while True:
        polled = follower.poll()
        loaded, earlier_reason = polled.loaded, missing_reason
        if loaded and loaded.kind != RECORDING:
            output.note("A trace does not grow, so there is nothing to follow.")
            printer.print_once(polled)
            return 0
        if loaded is None or (number or 0) > len(loaded.pipelines):
            missing_reason = (
                no_such_pipeline(loaded, (number or 1) - 1) if loaded else polled.missing_reason
            )
            if loaded and all(pipeline.is_finished for pipeline in loaded.pipelines):
                raise InputError(missing_reason)
            if missing_reason != earlier_reason:
                output.warn([f"Waiting. {missing_reason}"])
            printed, number = set(), printer.number
        else:
            index = loaded.index_of(number)
            number, pipeline, silence = index + 1, loaded.pipelines[index], polled.silences[index]
            steps = {step.edges and step.edges.origin: step for step in pipeline.steps}
            printed = set(list(steps)[:-1]) if printed is None else printed
            for timeline in (step for origin, step in steps.items() if origin not in printed):
                printer.print_step(loaded, index, timeline, silence)
            printed = set(steps)
            # One replica's failure is the job's, and the others may hang for it.
            has_failed = any(each.has_failed for each in loaded.pipelines)
            is_cause_elsewhere = loaded.stuck_ranks and not printer.number
            if is_cause_elsewhere or (has_failed and not pipeline.has_failed):
                index = loaded.first_to_show
                pipeline, silence = loaded.pipelines[index], polled.silences[index]
            is_settled = min(polled.silences) > _SETTLED_SECONDS
            is_new = silence > _SETTLED_SECONDS and reported != pipeline.statuses
            if is_stuck(pipeline, silence) and is_new:
                reported = pipeline.statuses
                printer.print_rank_statuses(pipeline, silence)
                if printer.as_json:
                    step = pipeline.latest
                    output.print_json(report(loaded, index, step, silence, spans=printer.spans))
            if is_settled and (pipeline.is_finished or has_failed):
                printer.print_findings(loaded.analysis)
                return EXIT_FAILED if has_failed else 0
        if output_error():
            return 0
        time.sleep(POLL_SECONDS)
