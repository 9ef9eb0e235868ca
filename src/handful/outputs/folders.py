"""OUT/sorted: a copy of, or a link to, each image in a folder named after its class."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from handful.atomic import write_json
from handful.errors import InputError
from handful.inputs.folders import STATE_FOLDER

FolderMode = Literal["copy", "link"]
REVIEW, UNKNOWN = "_review", "_unknown"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|\Z)", re.IGNORECASE)


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """Give each class a folder name of its own that every system accepts and that stays inside OUT."""
    taken, names = {REVIEW, UNKNOWN}, {}
    for name in classes:
        safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|\A\.|[. ]\Z', "_", name[:60])
        safe = f"_{safe}" if _WINDOWS_DEVICE.match(safe) else safe
        while safe.casefold() in taken:
            safe += "_"
        taken.add(safe.casefold())
        names[name] = safe
    return names


def write_folders(out: Path, wanted: Mapping[str, Path], mode: FolderMode | None) -> None:
    """Make OUT/sorted hold `wanted` (relative path -> source), and no stale file of an earlier run.

    Only files that a run wrote, and that nobody has changed since, are ever removed.
    """
    root, record = out / "sorted", out / STATE_FOLDER / "sorted.json"
    written: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
    if not written and not wanted:
        return
    stamps = {
        name: _stamp(source) if mode == "copy" else _link_stamp(source) for name, source in wanted.items()
    }
    for name, own in written.items():
        target = root / name
        if ".." not in PurePosixPath(name).parts and target.is_relative_to(root):
            found = _stamp(target, follow=False)
            if found and found == own and found != stamps.get(name):
                target.unlink()
                with suppress(OSError):
                    os.removedirs(target.parent)  # only while they are empty
    # Recorded first, so that an interrupted run leaves nothing that the next one does not know.
    write_json(record, stamps)
    for name, source in wanted.items():
        if not os.path.lexists(target := root / name):
            target.parent.mkdir(parents=True, exist_ok=True)
            _place(source, target, mode, record.with_name("copy.partial"))


def _place(source: Path, target: Path, mode: FolderMode | None, partial: Path) -> None:
    if mode == "copy":
        status = source.stat()
        shutil.copyfile(source, partial)
        os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
        partial.replace(target)
        return
    try:
        target.symlink_to(source.resolve())
    except OSError as error:
        raise InputError(
            f"Cannot make a link in '{target.parent}' ({error.strerror}). Use --folders copy."
        ) from None


def _link_stamp(source: Path) -> str:
    return f"link {source.resolve()}"


def _stamp(path: Path, follow: bool = True) -> str:
    if not follow and path.is_symlink():
        return _link_stamp(path)
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"file {status.st_size} {int(status.st_mtime) // 2}"  # FAT keeps times to two seconds
