"""What `pipetui record` turns into: python -m pipetui.recording FOLDER SCRIPT|-m MODULE ARGS."""

import sys

from pipetui.recording.launch import run_recorded

run_recorded(sys.argv[1], sys.argv[2:])
