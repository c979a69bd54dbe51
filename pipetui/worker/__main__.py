"""`torchrun ... -m pipetui.worker PROFILE`: one rank of a run that may span machines."""

import os
import sys
import warnings

import click

from pipetui.settings.kinds import to_text
from pipetui.settings.model import FIELDS

_HELP = """Train a profile's model on the ranks that torchrun starts, and record it on rank 0.

P is the number of ranks. Only rank 0 reads the profile and the flags.

\b
Example, on each of two machines, with --node-rank 0 and 1:
  torchrun --nnodes 2 --nproc-per-node 4 --node-rank 0 --master-addr HOST \\
      -m pipetui.worker zero-bubble --record runs/today
Then, on rank 0's machine:
  pipetui open runs/today --follow
"""
_TORCHRUN_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def _run(profile: str | None, record: str | None, **flags: str | None) -> None:
    if not all(name in os.environ for name in _TORCHRUN_VARIABLES):
        raise click.UsageError("Start this with torchrun. On one machine, use pipetui run.")
    warnings.filterwarnings("ignore", message="Failed to initialize NumPy")
    from pipetui.worker.cluster import Request, run_rank

    given = {name: value for name, value in flags.items() if value is not None}
    sys.exit(run_rank(Request(profile, given, record)))


command = click.Command(
    "pipetui.worker",
    callback=_run,
    help=_HELP,
    params=[
        click.Argument(["profile"], required=False),
        click.Option(
            ["--record"],
            metavar="FOLDER",
            help="Where rank 0 writes the recording.  [default: runs/DATE-TIME]",
        ),
        *(
            click.Option(
                [field.flag, field.name],
                metavar=field.kind.metavar,
                help=f"{field.help}  [default: {field.blank or to_text(field.default)}]",
            )
            for field in FIELDS.values()
        ),
    ],
)

if __name__ == "__main__":
    command(prog_name="torchrun ... -m pipetui.worker")
