"""Prints, as JSON, what a folder holds down to a depth: nearest entries first, for as long as they fit."""

import json
import os
import stat
import sys

ROOM_BYTES = 9000
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
# Listed, but entered only when asked for by name.
BULKY = ("node_modules", "__pycache__")


def describe(path: str) -> "dict[str, object] | None":
    """None for what was removed during the walk."""
    entry: "dict[str, object]" = {"path": os.fsencode(path).decode(errors="replace"), "type": "other"}
    try:
        about = os.lstat(path)
    except FileNotFoundError:
        return None
    except OSError:  # its folder can be read, but not entered
        return entry
    entry["type"] = KINDS.get(stat.S_IFMT(about.st_mode), "other")
    if entry["type"] == "file":
        entry["size"] = about.st_size
    return entry


def walk(root: str, depth: int, entries: "list[dict[str, object]]") -> bool:
    """False if there was no room for all."""
    used = 0
    folders = [(root, 1)]
    for folder, level in folders:
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            if level == 1:
                raise
            continue
        for name in names:
            path = os.path.normpath(os.path.join(folder, name))
            entry = describe(path)
            if not entry:
                continue
            used += len(json.dumps(entry)) + 2
            if used > ROOM_BYTES:
                return False
            entries.append(entry)
            if entry["type"] == "folder" and level < depth and not name.startswith(".") and name not in BULKY:
                folders.append((path, level + 1))
    return True


def main() -> None:
    entries: "list[dict[str, object]]" = []
    try:
        whole = walk(sys.argv[1], int(sys.argv[2]), entries)
    except OSError as problem:
        sys.exit(f"{problem.filename}: {problem.strerror}")
    print(json.dumps({"entries": sorted(entries, key=lambda entry: str(entry["path"])), "truncated": not whole}))


main()
