"""A rank that torchrun started: agree on the job, train it, and get the records to rank 0."""

import json
import os
import shlex
import socket
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import torch.distributed as dist

from pipetui.base.errors import InputError
from pipetui.base.files import reason
from pipetui.base.text import counted, printable
from pipetui.events.codec import encode
from pipetui.events.records import Closed
from pipetui.jobs.flag_effects import refuse_idle_flags, running
from pipetui.jobs.job import Job, make_job
from pipetui.recording.device_sink import sink_for
from pipetui.recording.faults import cause_of
from pipetui.recording.folder import RankWriter, make_room, rank_path
from pipetui.recording.sink import steady_unix_time
from pipetui.schedules.schedule import Schedule
from pipetui.settings.flags import check_overruled
from pipetui.settings.model import Settings
from pipetui.settings.profiles import Profile, find_profile, load_profile
from pipetui.settings.values import is_schedule_file
from pipetui.sources.by_flags import settings_under_flags
from pipetui.sources.choose import choose_source
from pipetui.system.exits import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED
from pipetui.worker import devices
from pipetui.worker.relay import Collector, Sender
from pipetui.worker.training import PipelineTrainer

_PATIENCE_AFTER_FAILURE_SECONDS = 2.0
_MEETING_POLL_SECONDS = 0.005


class Request(NamedTuple):
    profile: str | None
    flags: Mapping[str, str]
    folder: str | None


class _Place(NamedTuple):
    store: dist.Store
    rank: int
    processes: int
    local_rank: int


def run_rank(request: Request) -> int:
    """Returns the exit code."""
    try:
        return _run_rank(request)
    except dist.DistError as error:
        _say(f"Error: rank {os.environ['RANK']} lost the others: {cause_of(error)}")
        return EXIT_FAILED


def _run_rank(request: Request) -> int:
    store, rank, processes = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(f"pipetui/{_name_this_attempt(store, rank, processes)}", store)
    place = _Place(store, rank, processes, int(os.environ.get("LOCAL_RANK", "0")))
    neighbours = _neighbours(place)
    folder = Path(request.folder or time.strftime("runs/%Y%m%d-%H%M%S"))
    try:
        job = _agree_on_job(request, place)
        writers = _prepare(job, folder, place, _gpus_needed(neighbours))
    except InputError as error:
        if rank == min(neighbours):
            _say(f"Error: {error}")
        _leave_together(place)
        return EXIT_BAD_INPUT
    viewing = f"pipetui open {shlex.quote(str(folder))}"
    if rank == 0:
        for note in job.warnings:
            _say(f"Note: {note}")
        _say(f"Recording on {socket.gethostname()}. To watch: {viewing} --follow")
    code = _train(job, place, Collector(store, writers) if rank == 0 else Sender(store, rank))
    if rank == 0 and not code:
        print(printable(f"Ran {counted(job.settings.steps, 'step')}. To view: {viewing}"))
    return code


def _name_this_attempt(store: dist.Store, rank: int, processes: int) -> str:
    """torchrun keeps its store when it restarts the ranks, and its agents count restarts apart.

    So each rank leaves a new word, and rank 0 answers every word with its own. One that is left
    from an earlier attempt gets an answer too, but no rank says that it heard it.
    """
    deadline = time.monotonic() + dist.default_pg_timeout.total_seconds()
    store, word = dist.PrefixStore("pipetui/meeting", store), uuid.uuid4().hex
    if rank:
        store.set(f"word/{rank}", word)
        name = store.get(f"answer/{word}").decode()
        store.set(f"heard/{name}/{rank}", "")
        return name
    for other in range(1, processes):
        while not store.check([f"heard/{word}/{other}"]):
            store.set(f"answer/{store.get(f'word/{other}').decode()}", word)
            if time.monotonic() > deadline:
                raise dist.DistStoreError(f"rank {other} did not start")
            time.sleep(_MEETING_POLL_SECONDS)
    return word


def _neighbours(place: _Place) -> dict[int, int]:
    """The local rank of each rank on this machine. With --virtual-local-rank, they are all 0."""
    node = os.environ.get("GROUP_RANK", f"alone-{place.rank}")
    heard = (words.split() for words in _gather(place, "node", f"{node} {place.local_rank}"))
    return {rank: int(local) for rank, (own, local) in enumerate(heard) if own == node}


def _gpus_needed(neighbours: Mapping[int, int]) -> int:
    return 1 + max(neighbours.values())


def job_for(request: Request, processes: int) -> Job:
    """The profile with the flags on top, on as many ranks as torchrun started."""
    profile = load_profile(find_profile(request.profile)) if request.profile else Profile()
    settings, set_aside = settings_under_flags(profile.settings, request.flags)
    refuse_idle_flags(request.flags, [running(choose_source(settings))])
    job = make_job(replace(settings, processes=processes), local=False)
    started = f"torchrun started {counted(processes, 'rank')}"
    if job.processes != processes:
        raise InputError(
            f"{settings.schedule} is for {counted(job.processes, 'rank')}, but {started}."
        )
    source = settings.schedule if is_schedule_file(settings.schedule) else "torchrun"
    check_overruled(settings, job.schedule, request.flags, source)
    notes = [*set_aside, *job.warnings]
    if request.profile and settings.processes != processes:
        notes.append(f"{started}, so P is {processes} and not the profile's {settings.processes}.")
    if profile.axes:
        notes.append("The profile's [sweep] is not run under torchrun, only its own settings.")
    return replace(job, warnings=tuple(notes))


def _agree_on_job(request: Request, place: _Place) -> Job:
    """Rank 0's word goes, so that other machines need no copy of the profile or its schedule."""
    if place.rank == 0:
        try:
            job = job_for(request, place.processes)
        except InputError as error:
            place.store.set("job", json.dumps({"error": f"On {socket.gethostname()}: {error}"}))
            raise
        shared = {"settings": job.settings.as_dict(), "name": job.schedule.name}
        place.store.set("job", json.dumps({**shared, "order": job.schedule.strings()}))
        return job
    shared = json.loads(place.store.get("job"))
    if "error" in shared:
        raise InputError(shared["error"])
    schedule = Schedule.from_strings(str(shared["name"]), shared["order"])
    return make_job(Settings().updated(dict(shared["settings"])), schedule, local=False)


def _prepare(job: Job, folder: Path, place: _Place, gpus: int) -> list[RankWriter]:
    """Every rank hears of any machine's problem before training starts. Rank 0 gets the files."""
    problem, writers = "", []
    try:
        devices.check_available(job.settings.device, gpus)
    except InputError as error:
        problem = f"On {socket.gethostname()}: {error}"
    if problem := next(filter(None, _gather(place, "devices", problem)), ""):
        raise InputError(problem)
    try:
        if place.rank == 0:
            make_room(folder, 0, world_size=1)  # it writes them all, so it moves them all
            writers = [RankWriter(rank_path(folder, rank)) for rank in range(place.processes)]
    except (OSError, ValueError) as error:
        problem = f"On {socket.gethostname()}: cannot record to {folder}: {reason(error)}."
    if problem := next(filter(None, _gather(place, "folder", problem)), ""):
        raise InputError(problem)
    return writers


def _gather(place: _Place, topic: str, words: str) -> list[str]:
    """Waits for every rank, and returns each one's words."""
    place.store.set(f"{topic}/{place.rank}", words)
    heard = place.store.multi_get([f"{topic}/{rank}" for rank in range(place.processes)])
    return [value.decode() for value in heard]


def _leave_together(place: _Place) -> None:
    """torchrun ends the rest when one rank exits, and the store goes with rank 0's machine."""
    _gather(place, "said", "")
    place.store.set(f"left/{place.rank}", "")
    if place.rank == 0:
        place.store.wait([f"left/{rank}" for rank in range(place.processes)])


def _train(job: Job, place: _Place, relay: Collector | Sender) -> int:
    settings, code, cause = job.settings, 0, ""
    # At most this much of a rank's wait is other ranks sleeping as they were asked to.
    asleep = job.longest_sleep * len(job.schedule.graph.actions)
    timeout = timedelta(seconds=settings.timeout + asleep)
    try:
        group_store = dist.PrefixStore("group", place.store)
        device = devices.join(
            settings.device, group_store, place.rank, place.processes, place.local_rank, timeout
        )
        with closing(sink_for(device, relay.write, steady_unix_time)) as sink:
            trainer = PipelineTrainer(job, sink, device)
            sink.drain()
            for step in range(settings.warmup + settings.steps):
                trainer.step(warmup=step < settings.warmup)
    except KeyboardInterrupt:
        code, cause = EXIT_INTERRUPTED, "interrupted"
    except Exception as error:
        code, cause = EXIT_FAILED, cause_of(error)
        _say(f"Error: rank {place.rank} failed: {cause}")
    relay.write(encode([Closed(cause)]))
    relay.finish(_PATIENCE_AFTER_FAILURE_SECONDS if code else timeout.total_seconds())
    if not code:
        dist.destroy_process_group()
    return code


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)
