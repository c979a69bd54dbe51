"""Finding a real model's config: a bundled name, a file or folder, a Hugging Face id, or flags."""

import json
import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pipetui.base.errors import InputError, SettingError, did_you_mean
from pipetui.base.files import read_text, user_path
from pipetui.base.text import MIB, listed, quoted
from pipetui.costs.models.families.config import Config
from pipetui.costs.models.families.keys import ModelConfig

MAX_CONFIG_BYTES = MIB
_FILE_NAME = "config.json"
_HUB_PREFIX = "hf://"
# A model that comes from a Megatron job is named by its flags.
_FLAG_PREFIX = "--"
# It may end in a revision: a branch, a tag or a commit.
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", re.ASCII)
_FILE_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_USUAL_FOLDERS = (
    *("checkpoint", "ckpt", "config", "data", "experiment"),
    *("model", "out", "output", "result", "run", "runs", "tmp", "weight"),
)
# How alike two names must be for one to be the other, mistyped or in the plural.
_NEAR_MISS = 0.85
_HUB_FAILURES = {
    "GatedRepoError": "the model is gated. Accept its terms there, and run hf auth login",
    "RepositoryNotFoundError": "it has no such model. If it is private, run hf auth login",
    "RevisionNotFoundError": "the model has no such revision",
    "RemoteEntryNotFoundError": "the model has no such file",
}


@cache
def _bundled() -> dict[str, dict[str, Any]]:
    import tomli

    return tomli.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))


def bundled_models() -> list[str]:
    return list(_bundled())


def is_model_path(name: str, folder: Path = Path()) -> bool:
    """A name that may be a mistyped path counts as one, so that it never leaves the machine."""
    if name in _bundled() or name.startswith((_HUB_PREFIX, _FLAG_PREFIX)):
        return False
    if name.startswith(("/", ".", "~")) or name.lower().endswith(_FILE_SUFFIXES):
        return True
    first, has_slash, _ = name.partition("/")
    return os.path.lexists(folder / first) or (bool(has_slash) and _is_like_folder(first, folder))


def _is_like_folder(name: str, folder: Path) -> bool:
    """Whether the name is nearly that of a folder in this one, or of a usual one."""
    import difflib

    known = list(_USUAL_FOLDERS)
    with suppress(OSError), os.scandir(folder) as entries:
        known += [entry.name.lower() for entry in entries if entry.is_dir()]
    # As in checkpoint-500.
    spellings = name.lower(), name.lower().rstrip("-_0123456789")
    return any(difflib.get_close_matches(each, known, cutoff=_NEAR_MISS) for each in spellings)


def load_config(name: str) -> ModelConfig:
    """Raises a SettingError that names the model."""
    if name in _bundled():
        return _bundled_config(name)
    if name.startswith(_FLAG_PREFIX):
        return _flag_config(name)
    if is_model_path(name):
        path = user_path(name)
        if not os.path.exists(path) and _HUB_ID.fullmatch(name):
            raise SettingError(
                "model",
                f"There is no file or folder {quoted(name, 200)}. It looks like a local path, so "
                f"it was not sent to Hugging Face. For an id there, write {_HUB_PREFIX}{name}.",
            )
        path = path / _FILE_NAME if os.path.isdir(path) else path
    elif name.startswith(_HUB_PREFIX) or _HUB_ID.fullmatch(name):
        path = _fetch(name.removeprefix(_HUB_PREFIX))
    else:
        names = _bundled()
        hint = did_you_mean(name, names) or f" The bundled ones are {listed(names, 'and')}."
        others = "It may also be a config.json, its folder, or a Hugging Face id as in owner/name."
        raise SettingError("model", f"There is no model called {quoted(name, 200)}.{hint} {others}")
    try:
        return _read(path, os.path.exists(path) and os.stat(path).st_mtime_ns)
    except InputError as error:
        raise SettingError("model", str(error)) from None


def title_of_file(name: str) -> str:
    """The short name of a model's or a GPU's file. A config.json goes by its folder's name."""
    if name.startswith(_FLAG_PREFIX):
        return "Your model"
    path = Path(os.path.abspath(name))
    own = (path.parent if path.name == _FILE_NAME else path).name
    return own.removesuffix(".json").removesuffix(".toml")


@cache
def _bundled_config(name: str) -> Config:
    return Config(_bundled()[name])


@lru_cache(maxsize=8)
def _flag_config(flags: str) -> ModelConfig:
    from pipetui.costs.models.families.megatron import MegatronModel

    try:
        config = MegatronModel(flags)
        config.architecture(config.size._replace(layers=1))  # its depth is checked later
    except InputError as error:
        raise SettingError("model", f"In the model's flags, {error}") from None
    return config


@lru_cache(maxsize=8)
def _read(path: Path, _changed: int) -> Config:
    text = read_text(path, MAX_CONFIG_BYTES)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    try:
        config = Config(values if isinstance(values, dict) else {})
        config.architecture(config.size)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return config


@cache
def _fetch(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise SettingError(
            "model",
            f"There is no file or folder {quoted(name, 200)}. To fetch it from Hugging Face, "
            "run pip install huggingface_hub.",
        ) from None
    repository, _, revision = name.partition("@")
    try:
        return Path(hf_hub_download(repository, _FILE_NAME, revision=revision or None))
    except Exception as error:  # its own errors share no base with those of its HTTP client
        raise SettingError(
            "model",
            f"There is no file or folder {quoted(name, 200)}, and Hugging Face did not give its "
            f"{_FILE_NAME}: {_download_failure(error)}.",
        ) from None


def _download_failure(error: BaseException) -> str:
    """huggingface_hub wraps most failures in one that only says that its cache lacks the file."""
    while True:
        if known := _HUB_FAILURES.get(type(error).__name__):
            return known
        if error.__cause__ is None:
            words = " ".join(str(error).strip().split("\n")[0].split())[:200].rstrip(".")
            return words or type(error).__name__
        if (response := getattr(error, "response", None)) is not None:
            return f"it answered with the status {response.status_code}"
        error = error.__cause__
