"""Reading the keys of a config.json, and noticing those that nothing has read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from pipetui.base.errors import InputError
from pipetui.base.text import listed, quoted
from pipetui.costs.models.architecture import Architecture

_LARGEST = 1 << 24
# Families differ in what they call the same thing.
_OTHER_NAMES = {
    "num_hidden_layers": ("n_layer", "n_layers"),
    "num_attention_heads": ("n_head", "n_heads"),
    "hidden_size": ("n_embd", "d_model"),
    "head_dim": ("attention_head_dim", "kv_channels"),
    "max_position_embeddings": ("n_positions", "max_seq_len"),
    "num_local_experts": ("num_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
    "num_nextn_predict_layers": ("num_mtp_layers",),
    "sliding_window": ("sliding_window_size",),
    "sliding_window_pattern": ("_sliding_window_pattern",),
}
# A key is taken to change the shape if its name has one of the first words, and none of the second.
_SHAPE_WORDS = {
    *("bias", "block", "blocks", "chunk", "conv", "cross", "dense", "dim", "expert", "experts"),
    *("ffn", "gate", "gated", "head", "heads", "hidden", "index", "inner", "intermediate", "kv"),
    *("layer", "layers", "linear", "mamba", "mlp", "moe", "mtp", "multiplier", "parallel"),
    *("pattern", "qk", "rank", "sandwich", "shared", "sparse", "ssm", "state", "width", "window"),
}
_HARMLESS_WORDS = {
    *("act", "activation", "dropout", "dtype", "eps", "epsilon", "idx", "implementation", "init"),
    *("kernels", "loss", "overlap", "pdrop", "rope", "scale", "theta", "token"),
}


class Size(NamedTuple):
    """What settings may change of a config, under the settings' names."""

    layers: int
    heads: int
    dim: int
    vocab_size: int
    mtp_layers: int


class Keys:
    """The keys of a config.json. One that is missing is an error, unless it has a default."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values
        self._read: set[str] = set()

    @cached_property
    def longest(self) -> int:
        """The longest sequence that the model was made for, or 0 if it does not say."""
        return self.count("max_position_embeddings", 0)

    @property
    def unread_shape_keys(self) -> list[str]:
        """The keys that seem to switch on or size a part of the model, and that nothing read."""
        return [
            key
            for key, value in self._values.items()
            if value and key not in self._read and _names_a_shape(key)
        ]

    def ignore(self, *keys: str) -> None:
        """These follow from other keys, or change neither parameters nor work."""
        self._read.update(keys)

    def get(self, key: str, otherwise: object = None) -> object:
        names = (key, *_OTHER_NAMES.get(key, ()))
        self._read.update(names)
        return next((self._values[name] for name in names if name in self._values), otherwise)

    def count(self, key: str, otherwise: int | None = None) -> int:
        if (value := self.get(key)) is None:
            if otherwise is None:
                raise InputError(f"it does not give {listed([key, *_OTHER_NAMES.get(key, ())])}.")
            return otherwise
        least = 0 if otherwise == 0 else 1
        text = str(value).strip().removesuffix(".0")
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= _LARGEST):
            bounds = f"from {least} to {_LARGEST:,}"
            raise InputError(f"{key} must be a whole number {bounds}, not {quoted(value)}.")
        return int(text)

    def number(self, key: str, otherwise: float | None = None) -> float:
        if (value := self.get(key)) is None:
            if otherwise is None:
                raise InputError(f"it does not give {key}.")
            return otherwise
        with suppress(ValueError):
            if 0 <= (number := float(str(value))) < math.inf:
                return number
        raise InputError(f"{key} must be a number, not {quoted(value)}.")

    def is_on(self, key: str, otherwise: bool = False) -> bool:
        if (value := self.get(key)) is None:
            return otherwise
        if (word := str(value).lower()) not in ("true", "false"):
            raise InputError(f"{key} must be true or false, not {quoted(value)}.")
        return word == "true"

    def items(self, key: str) -> list[object] | None:
        if not isinstance(value := self.get(key), list | None):
            raise InputError(f"{key} must be a list, not {quoted(value)}.")
        return value

    def table(self, key: str) -> Mapping[str, object]:
        if not isinstance(table := self.get(key) or {}, Mapping):
            raise InputError(f"{key} must be a table, not {quoted(table)}.")
        return table

    def with_table(self, key: str) -> "Keys":
        """With the keys of this inner table on top, if there is one."""
        return Keys({**self._values, **self.table(key)})

    def require(self, key: str, *allowed: object) -> object:
        """The key's value, which is the first that is allowed if the config has none."""
        if (value := self.get(key)) is None:
            return allowed[0]
        for each in allowed:
            if str(value).strip().lower().removesuffix(".0") == str(each).lower():
                return each
        raise InputError(f"its {key} is {quoted(value)}.")


class ModelConfig(Keys, ABC):
    """What describes a real model, at its own size or at another."""

    family: str
    size: Size

    @abstractmethod
    def architecture(self, size: Size) -> Architecture:
        """Raises InputError if it describes no model that pipetui knows."""


def _names_a_shape(key: str) -> bool:
    if key.startswith("output_"):  # what a forward returns
        return False
    if key == "embedding_size":
        return True
    words = set(key.lower().split("_"))
    return bool(words & _SHAPE_WORDS) and not words & _HARMLESS_WORDS
