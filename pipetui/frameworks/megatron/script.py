"""Finding Megatron's flags and its count of GPUs in a launch script, or in a file of flags."""

import re

from pipetui.base.command_line import CommandLine
from pipetui.base.errors import InputError
from pipetui.base.text import numbered
from pipetui.frameworks.megatron.launch import READ_FLAGS, SWITCHES, Launch
from pipetui.frameworks.shell.reader import Command, ShellReader
from pipetui.frameworks.shell.unknowns import is_known, origin, spelled, without_marks

_OTHER_MODELS = re.compile(r"pretrain_(bert|t5|vlm|mamba|hybrid|retro|ict|vision\w*)\.py$")
# Each launcher's flags for the processes on a node, and for the nodes: torchrun's and DeepSpeed's.
_COUNTS = {"--nproc-per-node": "--nnodes", "--num-gpus": "--num-nodes"}
_MPI = re.compile(r"\bmpi(?:run|exec)\b.* --?np? ([1-9][0-9]{0,6}) ")
_LIST_OF_FLAGS = re.compile("ARG|OPT|FLAG|EXTRA", re.IGNORECASE)
# As a plan's first line has it.
_PRINTED_GPUS = re.compile(r"^# Megatron-LM, on ([0-9]{1,7}) GPU", re.MULTILINE)
_COMMENTS = re.compile(r"^[^\S\n]*#.*", re.MULTILINE)


def read_script(text: str) -> Launch:
    """Raises InputError with words that follow the file's name."""
    if _COMMENTS.sub("", text).lstrip().startswith("--"):
        text = "FLAGS=( " + text.replace("\\\n", "\n") + "\n)"
    shell = ShellReader(text)
    if shell.broken_lines:
        raise InputError(f"line {shell.broken_lines[0]} is not shell syntax that pipetui can read.")
    launches = [command for command in shell.commands if _is_launch(command)]
    command = launches[0] if launches else _never_launched(shell)
    if other := next(filter(None, map(_OTHER_MODELS.search, command.words)), None):
        raise InputError(f"it runs {other[0]}, and pipetui describes only GPT-style decoders.")
    program = next((i for i, word in enumerate(command.words) if word.endswith(".py")), 0)
    flags, unknown, strays = _flags_of(command.words[program:])
    gpus, why_not = _gpus_of(command, program or len(command.words))
    if not gpus and (printed := _PRINTED_GPUS.search(text)):
        gpus = int(printed[1])
    if why_not:
        unknown["--gpus"] = why_not
    elif line := _line_of(r"^\s*#SBATCH\s+(--nodes|-N)", text):
        unknown["--gpus"] = f"Slurm's counts from line {line}, which do not give it"
    if line := _line_of(r"^[^#]*--tokenizer-type", text):
        unknown.setdefault("--vocab-size", f"the tokenizer on line {line}")
    notes = [f"More flags may come from {origin(word)}." for word in strays]
    if gpus and (slurm := command.allocation.all_gpus) not in (0, gpus):
        notes.append(f"Slurm is asked for {slurm} GPUs, but the launcher's counts come to {gpus}.")
    if len({tuple(_flags_of(each.words)[0].words) for each in launches}) > 1:
        notes.append(f"The script starts several jobs. This is the first, on line {command.line}.")
    if lines := [each.line for each in shell.commands if each.words[0] in ("source", ".")]:
        notes.append(
            f"What is sourced on {numbered('line', dict.fromkeys(lines))} is not read, so a "
            "default may stand where it sets a value."
        )
    return Launch(flags, gpus, unknown=unknown, notes=tuple(dict.fromkeys(notes)))


def _is_launch(command: Command) -> bool:
    flags = {without_marks(word).partition("=")[0] for word in command.words}
    return command.words[0] not in ("echo", "printf") and len(flags & READ_FLAGS) > 1


def _never_launched(shell: ShellReader) -> Command:
    """A file that only sets lists of flags, as a plan prints them, stands for them all."""
    lists = (
        value if len(value) > 1 else "".join(value).split() for value in shell.variables.values()
    )
    words = [word for each in lists if each and each[0].startswith("--") for word in each]
    return Command(["", *" ".join(words).split()], 1, shell.allocation)


def _flags_of(words: list[str]) -> tuple[CommandLine, dict[str, str], list[str]]:
    """The flags, why some of those that matter are unknown, and words that may be more flags."""
    flags, unknown, strays = CommandLine(), {}, list[str]()
    for marked, values in CommandLine.of(words).items():
        flag = without_marks(marked)
        # An unknown word is this flag's value only if it comes first, and the flag takes one.
        more = [
            word
            for place, word in enumerate(values)
            if word and not without_marks(word)
            if place or flag in SWITCHES or (flag not in READ_FLAGS and _LIST_OF_FLAGS.search(word))
        ]
        strays, own = strays + more, [word for word in values if word not in more]
        if flag in READ_FLAGS and not is_known(text := "".join([marked, *own])):
            unknown[flag] = origin(text)
        else:
            flags[flag] = tuple(map(spelled, own))
    return flags.changed(unknown, {}), unknown, strays


def _gpus_of(command: Command, end: int) -> tuple[int, str]:
    """One process has one GPU. Without a count, the reason for that, if the script has one."""
    words = [
        re.sub(r"^--\w+", lambda flag: flag[0].replace("_", "-"), x) for x in command.words[:end]
    ]
    launcher, allocation = CommandLine.of(words), command.allocation
    if not (flag := next(filter(launcher.__contains__, _COUNTS), None)):
        if mpi := _MPI.search(" ".join(words) + " "):
            return int(mpi[1]), ""
        counts = {allocation.all_tasks, allocation.all_gpus} - {0}
        if len(counts) > 1:
            return 0, f"how line {command.line} starts its processes"
        return max(counts, default=0), ""
    per_node, nodes = launcher.text(flag), launcher.text(_COUNTS[flag], "1")
    if per_node in ("gpu", "auto"):
        per_node = str(allocation.gpus_per_node)
    if re.fullmatch("[1-9][0-9]{0,5} [1-9][0-9]{0,5}", f"{per_node} {nodes}"):
        return int(per_node) * int(nodes), ""
    if allocation.all_gpus or is_known(per_node + nodes):
        return allocation.all_gpus, f"the counts on line {command.line}"
    return 0, origin(per_node + nodes)


def _line_of(pattern: str, text: str) -> int:
    lines = enumerate(text.split("\n"), 1)
    return next((number for number, line in lines if re.search(pattern, line)), 0)
