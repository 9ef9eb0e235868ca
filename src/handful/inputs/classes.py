"""Class names: read from text or a file, and merged across spellings."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from handful.errors import InputError
from handful.inputs.tables import read_text
from handful.limits import MAX_CLASSES

ClassesArgument: TypeAlias = str | os.PathLike[str] | Mapping[str, str] | Iterable[str]


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def class_key(name: str) -> str:
    """Names that differ only in letter case, spacing or the form of an accent are one class."""
    return tidy(name).casefold()


class Classes:
    """The classes of a job, in the order and the spelling in which they were first met."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.descriptions: list[str] = []
        self._numbers: dict[str, int] = {}

    def described(self) -> dict[str, str]:
        return dict(zip(self.names, self.descriptions, strict=True))

    def add(self, name: str, description: str = "") -> int:
        """Return the class's number."""
        number = self._numbers.setdefault(class_key(name), len(self.names))
        if number >= MAX_CLASSES:
            raise InputError(
                f"There are more classes than the limit of {MAX_CLASSES}. "
                "Check that the labels name classes, not single images."
            )
        if number == len(self.names):
            self.names.append(tidy(name))
            self.descriptions.append("")
        self.descriptions[number] = tidy(description) or self.descriptions[number]
        return number


def read_classes(classes: ClassesArgument) -> list[tuple[str, str]]:
    """Return (name, description) pairs. The description may be empty."""
    if isinstance(classes, Mapping):
        pairs = [(str(name), str(description)) for name, description in classes.items()]
    elif isinstance(classes, str | os.PathLike):
        entries = (entry.partition(": ") for entry in _entries(classes))
        pairs = [(name.strip().removesuffix(":"), description) for name, _, description in entries]
    else:
        pairs = [(str(name), "") for name in classes]
    if not (pairs := [pair for pair in pairs if pair[0].strip()]):
        raise InputError('--classes names no class. Give names such as "cat,dog", or a file of them.')
    return pairs


def _entries(classes: str | os.PathLike[str]) -> list[str]:
    text = os.fspath(classes)
    looks_like_file = "," not in text and text.lower().endswith((".txt", ".csv"))
    if isinstance(classes, os.PathLike) or looks_like_file or os.path.isfile(text):
        return read_text(Path(text)).splitlines()
    return text.split(",")
