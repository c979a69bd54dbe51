"""The nodes, tasks and GPUs that sbatch's and srun's options ask for."""

import re
from typing import NamedTuple

_SHORT = {"-N": "--nodes", "-n": "--ntasks", "-G": "--gpus"}
_OPTION = re.compile(r"(?<!\S)(?:(--[\w-]+)[= ]+(?!-)|(-[NnG]) *)(\S+)")
_DIRECTIVE = re.compile(r"^[ \t]*#SBATCH\s([^#\n]*)", re.MULTILINE)


class Allocation(NamedTuple):
    """A count that is not given, or is no number, is 0."""

    nodes: int = 0
    tasks: int = 0
    tasks_per_node: int = 0
    gpus: int = 0
    gpus_per_node: int = 0

    def with_directives(self, script: str) -> "Allocation":
        return self.with_options(" ".join(_DIRECTIVE.findall(script)))

    def with_options(self, text: str) -> "Allocation":
        counts = self._asdict()
        for long, short, value in _OPTION.findall(text):
            name = (long or _SHORT[short]).removeprefix("--").replace("-", "_")
            name = "gpus_per_node" if name == "gres" and "gpu" in value else name.replace("nt", "t")
            if name in counts:
                count = value.strip("\"'").rpartition(":")[2]  # as in gpu:h100:8
                counts[name] = int(count) if re.fullmatch("[0-9]{1,7}", count) else 0
        return Allocation(**counts)

    @property
    def all_tasks(self) -> int:
        return self.tasks or self.nodes * self.tasks_per_node

    @property
    def all_gpus(self) -> int:
        return self.gpus or self.nodes * self.gpus_per_node

    @property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """Those that Slurm sets for the script."""
        counts = {
            "SLURM_NNODES": self.nodes,
            "SLURM_JOB_NUM_NODES": self.nodes,
            "SLURM_NTASKS": self.all_tasks,
            "SLURM_NTASKS_PER_NODE": self.tasks_per_node,
            "SLURM_GPUS": self.gpus,
            "SLURM_GPUS_ON_NODE": self.gpus_per_node,
            "SLURM_GPUS_PER_NODE": self.gpus_per_node,
        }
        return {name: (str(count),) for name, count in counts.items() if count}
