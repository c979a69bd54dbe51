"""GPUs as data: the bundled files, and users' own in the same format."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pipetui.base.errors import InputError, SettingError
from pipetui.base.files import user_path
from pipetui.base.text import GIB, listed
from pipetui.costs import gpus
from pipetui.costs.formats import BF16, FP8, MXFP8, NVFP4
from pipetui.costs.gpus.constants import CHECKED_PRECISIONS
from pipetui.costs.gpus.devices import BUNDLED_GPUS, Gpu
from pipetui.settings.fields import fields_of, setting
from pipetui.settings.toml_files import read_toml
from pipetui.settings.values import EFFICIENCY, SPEED, Integer, Number

GPU_VERSION = 2
GB = 1e9
GPU_FOLDER = Path(gpus.__file__).with_name("files")
_TFLOPS, _GIB = Number(0.01, 1e6), Number(0.01, 1e5)


@dataclass(frozen=True)
class _Sheet:
    """The keys of a GPU's file. A key with no default must be given."""

    tflops: float = setting(None, "", "", _TFLOPS, "its dense 16-bit peak, in TFLOP/s")
    memory: float = setting(None, "", "", _GIB, "its memory, in GiB")
    memory_speed: float = setting(None, "", "", SPEED, "its memory's speed, in GB/s")
    node_speed: float = setting(None, "", "", SPEED, "its GB/s within a node, in one direction")
    network_speed: float = setting(None, "", "", SPEED, "its GB/s between nodes, in one direction")
    pair_speed: float = setting(0.0, "", "", SPEED, "")
    per_node: int = setting(8, "", "", Integer(1, 1024), "")
    efficiency: float = setting(0.65, "", "", EFFICIENCY, "")
    # Version 2 added these.
    fp8_tflops: float = setting(0.0, "", "", _TFLOPS, "")
    mxfp8_tflops: float = setting(0.0, "", "", _TFLOPS, "")
    nvfp4_tflops: float = setting(0.0, "", "", _TFLOPS, "")
    host_speed: float = setting(50.0, "", "", SPEED, "")
    host_memory: float = setting(128.0, "", "", _GIB, "")


_KEYS = fields_of(_Sheet)


def load_gpu(name: str) -> Gpu:
    """A bundled GPU by its name, or a user's from its file. A bad file raises a SettingError."""
    if name in BUNDLED_GPUS:
        return _bundled(name)
    try:
        return _read(user_path(name))
    except InputError as error:
        raise SettingError("gpu", str(error)) from None


@cache
def _bundled(name: str) -> Gpu:
    checked = tuple(CHECKED_PRECISIONS.get(name, ()))
    return _read(GPU_FOLDER / f"{name}.toml")._replace(checked_precisions=checked)


def _read(path: Path) -> Gpu:
    sheet = _Sheet(**read_toml(path, GPU_VERSION).read_fields(_KEYS))
    if missing := [f"{n} ({key.help})" for n, key in _KEYS.items() if getattr(sheet, n) is None]:
        raise InputError(f"{path} does not give the GPU's {listed(missing, 'and')}.")
    speeds = sheet.memory_speed, sheet.node_speed, sheet.pair_speed or sheet.node_speed
    memory_speed, node_speed, pair_speed = (GB * speed for speed in speeds)
    tflops = {
        BF16: sheet.tflops,
        FP8: sheet.fp8_tflops,
        MXFP8: sheet.mxfp8_tflops,
        NVFP4: sheet.nvfp4_tflops,
    }
    return Gpu(
        name=path.stem,
        peaks={precision: 1e12 * peak for precision, peak in tflops.items() if peak},
        efficiency=sheet.efficiency,
        memory=int(GIB * sheet.memory),
        memory_speed=memory_speed,
        node_speed=node_speed,
        pair_speed=pair_speed,
        network_speed=GB * sheet.network_speed,
        per_node=sheet.per_node,
        host_speed=GB * sheet.host_speed,
        host_memory=int(GIB * sheet.host_memory),
        checked_precisions=(),
    )
