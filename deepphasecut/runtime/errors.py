"""The errors that users are meant to read."""

import os
from collections.abc import Collection
from difflib import get_close_matches
from typing import Self


class InputError(ValueError):
    """Something that the user gave can't be used. The message names the cause."""


class InUseError(InputError):
    """Another job is writing to that path."""


class WriteError(OSError):
    """A file could not be written, as on a full disk."""

    @classmethod
    def of(cls, path: os.PathLike[str], cause: Exception) -> Self:
        number = getattr(cause, "errno", None)
        return cls(number, os.strerror(number) if number else str(cause), os.fspath(path))

    def __str__(self) -> str:
        return f"{self.filename} can't be written: {self.strerror}."


class DivergedError(RuntimeError):
    """Training keeps producing non-finite gradients."""


def suggestion(name: str, choices: Collection[str]) -> str:
    """Return " Did you mean …?" if one of `choices` is close to `name`, and else nothing."""
    nearest = get_close_matches(name.lower(), choices, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def check_choice(what: str, name: object, choices: Collection[str]) -> None:
    if not isinstance(name, str) or name not in choices:
        hint = suggestion(str(name), choices)
        raise InputError(f"Unknown {what} {name!r}.{hint} The choices are: {', '.join(choices)}.")
