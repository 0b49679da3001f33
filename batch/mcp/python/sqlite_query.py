"""Runs the SQL on stdin over the databases and tables in in/. The last statement's rows become the result."""

from __future__ import annotations

import csv
import json
import math
import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from column_types import type_columns, typed_rows
from table_file import TableError, open_table

ROOM_BYTES = 7500  # the server shows a result of up to 8000
CELL_CHARACTERS = 1000
WARNINGS_MAX = 25


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(20)


def is_database(path: Path) -> bool:
    return first_bytes(path).startswith(b"SQLite format 3\0")


def data_files() -> list[Path]:
    """Leaves out a database's companions, which SQLite finds by itself."""
    files = {path for path in Path("in").rglob("*") if path.is_file()}
    for database in sorted(filter(is_database, files)):
        if first_bytes(database)[18:] == b"\2\2" and Path(f"{database}-wal") not in files:
            print(f"{database.name} is in WAL mode. If there is a {database.name}-wal beside it, its newest rows are "
                  "missing here: add that to files.")
        files -= {Path(f"{database}-{ending}") for ending in ("wal", "shm", "journal")}
    return sorted(files)


def load_table(db: sqlite3.Connection, path: Path) -> list[str]:
    """Gives a warning for each thing that had to be guessed."""
    if not first_bytes(path):
        sys.exit(f"{path.name} is empty; a CSV file starts with a line of column names")
    table = open_table(path)
    columns = type_columns(table, path.suffix.lower() == ".tsv")
    definitions = ", ".join(f"{quoted(column.name)} {column.type}" for column in columns)
    db.execute("BEGIN")
    db.execute(f"CREATE TABLE {quoted(path.stem)} ({definitions})")
    db.executemany(f"INSERT INTO {quoted(path.stem)} VALUES ({', '.join('?' * len(columns))})",
                   typed_rows(table, columns))
    db.execute("COMMIT")
    return [f"{path}: warning: {note}" for note in table.notes]


def load(db: sqlite3.Connection, files: list[Path], main: Path | None) -> None:
    warnings = []
    for path in files:
        try:
            if not is_database(path):
                warnings += load_table(db, path)
            elif path != main:
                db.execute(f"ATTACH ? AS {quoted(path.stem)}", [str(path)])
        except TableError as problem:
            sys.exit(f"{path}: {problem}")
        except UnicodeError:
            sys.exit(f"{path.name} is neither a SQLite database nor text; save a spreadsheet as CSV")
    for warning in warnings[:WARNINGS_MAX]:
        print(warning, file=sys.stderr)
    if len(warnings) > WARNINGS_MAX:
        print(f"{len(warnings) - WARNINGS_MAX} more warnings are not shown.", file=sys.stderr)


def note_sums_of_text(db: sqlite3.Connection, tables: list[str], script: str) -> None:
    """SQLite adds up the digits that a text starts with, so TRUE is 0 and 1:30 is 1."""
    arguments = re.findall(r"\b(?:sum|avg|total)\s*\(([^()'=<>]*)\)", script.lower())
    words = {"".join(word) for argument in arguments if not re.search(r"\b(case|is|like|glob)\b", argument)
             for word in re.findall(r'"([^"]+)"|`([^`]+)`|\[([^]]+)]|(\w+)', argument)}
    for table in tables:
        for _, name, kind, *_ in db.execute(f"PRAGMA table_info({quoted(table)})").fetchall():
            if kind == "TEXT" and name.lower() in words:
                column = quoted(name)
                for cell, in db.execute(f"SELECT {column} FROM {quoted(table)} WHERE {column} NOTNULL "
                                        f"ORDER BY {column} GLOB '*[^0-9.-]*' DESC LIMIT 1"):
                    print(f"Note: column {column} of {table} is text, such as {quoted(cell[:40])}. Of each cell, sum "
                          "and avg take only the digits that it starts with, or 0.")


def statements(script: str) -> Iterator[str]:
    start = 0
    for semicolon in re.finditer(";", script):
        if sqlite3.complete_statement(script[start:semicolon.end()]):
            yield script[start:semicolon.end()]
            start = semicolon.end()
    yield script[start:]


def exact(value: object) -> object:
    """As JSON and CSV can hold it. JavaScript would round a larger integer."""
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, float) and not math.isfinite(value) or isinstance(value, int) and abs(value) > 2**53:
        return str(value)
    return value


def shortened(value: object) -> object:
    if isinstance(value, str) and len(value) > CELL_CHARACTERS:
        return f"{value[:CELL_CHARACTERS]}[... {len(value) - CELL_CHARACTERS} characters cut]"
    return value


def encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def tabulate(cursor: sqlite3.Cursor, max_rows: int) -> dict[str, Any]:
    """Gives the rows that fit. If any are cut, out/rows.csv has them all."""
    columns = [column[0] for column in cursor.description]
    shown: list[list[object]] = []
    count, used, cut = 0, len(encoded(columns)), False
    with open("out/rows.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for count, raw in enumerate(cursor, 1):
            row = list(map(exact, raw))
            writer.writerow(row)
            if count == len(shown) + 1 and count <= max_rows:
                short = list(map(shortened, row))
                used += len(encoded(short)) + 1
                cut |= short != row
                if used <= ROOM_BYTES:
                    shown.append(short)
    cut |= len(shown) < count
    if not cut:
        Path("out/rows.csv").unlink()
    return {"columns": columns, "rows": shown, "row_count": count, "truncated": cut}


def describe(db: sqlite3.Connection) -> str:
    names = [name for name, in db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') LIMIT 50")]
    tables = [f"{name}({', '.join(row[1] for row in db.execute(f'PRAGMA table_info({quoted(name)})'))})"
              for name in names]
    return "Tables: " + ("; ".join(tables) or "none")


def main() -> None:
    request = json.load(sys.stdin)
    files = data_files()
    first = next(filter(is_database, files), None)
    db = sqlite3.connect(first or ":memory:", isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    result: dict[str, Any] = {"columns": [], "rows": [], "row_count": 0, "truncated": False}
    try:
        load(db, files, first)
        note_sums_of_text(db, [path.stem for path in files if not is_database(path)], request["query"])
        for statement in statements(request["query"]):
            cursor = db.execute(statement)
            if cursor.description:
                result = tabulate(cursor, request["max_rows"])
    except sqlite3.Error as problem:
        sys.exit(f"SQL error: {problem}" + ("\n" + describe(db) if "no such" in str(problem) else ""))
    if result["truncated"]:
        print(f"{len(result['rows'])} of {result['row_count']} rows are shown. "
              "The artifact rows.csv has all of them, whole.")
    Path("out/result.json").write_bytes(encoded(result))


main()
