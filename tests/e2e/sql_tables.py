"""Reads the examples of tests/fixtures/tables.json with the modules of run_sqlite_query."""

import json
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = json.loads((ROOT / "tests/fixtures/tables.json").read_text())
sys.path.insert(0, str(ROOT / "batch/mcp/python"))

from column_types import BATCH_CELLS, type_columns, typed_rows  # noqa: E402
from table_file import TableError, open_table  # noqa: E402


def table_of(text, name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(text.encode())
        return open_table(path)


def typed(text, name="a.csv"):
    """The last column's type and cells, and the notes."""
    table = table_of(text, name)
    columns = type_columns(table, name.endswith(".tsv"))
    return columns[-1].type, [row[-1] for row in typed_rows(table, columns)], "\n".join(table.notes)


class Tables(unittest.TestCase):
    def assert_noted(self, notes, example):
        if "note" in example:
            self.assertIn(example["note"], notes)
        else:
            self.assertEqual(notes, "")

    def test_a_file_is_read_as_a_matrix_reads_it(self):
        for group, name in ("ways_of_saving", "a.csv"), ("doubts", "a.csv"), ("json", "a.json"), ("json", "unnamed"):
            for example in EXAMPLES[group]:
                with self.subTest(example["text"]):
                    try:
                        table = table_of(example["text"], name)
                        rows = "".join("/" + "|".join(row) for row in [table.columns, *dict(table.rows()).values()])
                        notes = "\n".join(table.notes)
                    except TableError as problem:
                        rows, notes = None, str(problem)
                    self.assertEqual(rows, example.get("rows"))
                    self.assert_noted(notes, example)

    def test_numbers_are_read_as_meant_or_named_in_a_note(self):
        for example in EXAMPLES["sql_types"]:
            with self.subTest(example["text"]):
                kind, cells, notes = typed(example["text"])
                expected_kind, _, expected = example["rows"].partition(" ")
                self.assertEqual(kind, expected_kind)
                if kind == "TEXT":
                    self.assertEqual(" ".join(cells), expected)
                else:
                    self.assertEqual(cells, [None if cell == "NULL" else float(cell) for cell in expected.split()])
                self.assert_noted(notes, example)

    def test_a_lone_point_in_a_tsv_of_one_column_gets_a_note(self):
        self.assertIn('"1.200" on line 2 was read as 1.200, though', typed("n\n1.200\n", "a.tsv")[2])

    def test_a_cell_after_the_first_batch_decides_the_type_too(self):
        kind, cells, notes = typed("n\n" + "12\n" * BATCH_CELLS + "007\n")
        self.assertEqual((kind, cells[0], cells[-1]), ("TEXT", "12", "007"))
        self.assertIn(f'"007" on line {BATCH_CELLS + 2} looks like a code', notes)


unittest.main()
