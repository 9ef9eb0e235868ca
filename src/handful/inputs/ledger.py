"""OUT/labels.csv: every label given so far for a folder, wherever the user typed it.

Labels arrive through `--labels` files, next.csv, predictions.csv and labels.csv itself, and the
same file may be offered on every run. For a later correction to win, the ledger remembers what
each channel said last time, and takes from it only what has changed.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from handful.atomic import write_file, write_json
from handful.errors import InputError
from handful.inputs.folders import STATE_FOLDER
from handful.inputs.labels import Label, PathMatcher, by_path
from handful.inputs.tables import format_table

FILLED_IN_FILES = ("next.csv", "predictions.csv")
N_WITNESSES = 25


class Ledger:
    """Opening reads OUT, if there is one. Only `save` writes."""

    def __init__(self, out: Path | None, matcher: PathMatcher) -> None:
        self._out = out
        self._matcher = matcher
        self.labels: dict[str, Label] = {}
        self._heard: dict[str, dict[str, str]] = {}
        self._witnesses: dict[str, str] = {}
        self._written = ""
        if out is None:
            return
        if (state_file := out / STATE_FOLDER / "ledger.json").is_file():
            try:
                state = json.loads(state_file.read_bytes())
                self._heard, self._witnesses, self._written = (
                    state["heard"],
                    state["witnesses"],
                    state["written"],
                )
            except (ValueError, KeyError, TypeError):
                raise InputError(f"'{state_file}' is damaged. Delete it; no label is lost.") from None
        if (out / "labels.csv").is_file():  # a row added at the end corrects an earlier one
            self.labels = {label.path: label for label in matcher.read(out / "labels.csv")}

    def take(self, offered: Mapping[str, Mapping[str, Label]]) -> None:
        """Take the new labels from `offered` (by channel) and from the files to fill in."""
        filled_in = {
            name: by_path(self._matcher.read(self._out / name))
            for name in FILLED_IN_FILES
            if self._out is not None and (self._out / name).is_file()
        }
        if not self.labels and not any(filled_in.values()):
            self._witnesses = {}  # nothing in OUT ties it to the folder of an earlier run
        fresh = []
        for channel, labels in {**offered, **filled_in}.items():
            heard = self._heard.setdefault(channel, {})
            for path, label in labels.items():
                if heard.get(path) != label.name or path not in self.labels:
                    fresh.append(label)
                    heard[path] = label.name
        self.labels |= by_path(fresh)

    def check_folder(self, digest_of: Callable[[str], str | None]) -> None:
        """Cameras reuse file names, so refuse labels that were given for another folder's images."""
        same = [
            digest_of(path) == digest for path, digest in self._witnesses.items() if path in self._matcher
        ]
        if same.count(False) > same.count(True):
            raise InputError(
                f"'{self._out}' holds labels for other images with the same file names. Choose "
                "another output folder. If the images were only edited, keep the labels with "
                f"--labels '{self._out}/labels.csv'."
            )

    def save(self) -> None:
        if self._out is None:
            return
        (self._out / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
        rows = [(label.path, label.name, label.source) for label in self.labels.values()]
        table, text = self._out / "labels.csv", format_table(("path", "label", "source"), rows)
        if table.is_file() and (found := _fingerprint(table)) != self._written:
            # Someone else wrote it, perhaps with notes that the new table has no column for.
            write_file(self._out / STATE_FOLDER / f"labels-{found}.csv", table.read_bytes())
        write_file(table, text)
        self._written = _fingerprint(table)
        state = {"heard": self._heard, "witnesses": self._witnesses, "written": self._written}
        write_json(self._out / STATE_FOLDER / "ledger.json", state)

    def start_round(self, digests: Mapping[str, str]) -> None:
        """Record that the files to fill in were written anew, for the images with these digests."""
        for name in FILLED_IN_FILES:
            self._heard.pop(name, None)
        paths = list(digests)[:: max(1, len(digests) // N_WITNESSES)]
        self._witnesses = {path: digests[path] for path in paths}
        self.save()


def _fingerprint(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
