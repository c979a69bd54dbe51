"""Putting a hook on someone else's object, and taking it off again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

Method = Callable[..., Any]


@contextmanager
def wrapped(owner: Any, name: str, wrap: Callable[[Method], Method]) -> Iterator[None]:
    """Replace one attribute of one object, and put it back as it was."""
    original, was_own = getattr(owner, name), name in vars(owner)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        if was_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)


@lru_cache(maxsize=512)
def names_of(stage: int, kind: str, microbatches: int) -> tuple[str, ...]:
    """The names of a stage's actions of one kind, so that a hook need not spell one."""
    return tuple(f"{stage}{kind}{microbatch}" for microbatch in range(microbatches))
