"""Gives each column of a table an SQL type, and reads its cells as that type.

Whatever was guessed, or would mislead a sum, becomes a note that names the column, the cell and the line.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import islice

from spreadsheet_numbers import is_missing, read_number
from table_file import Table, excerpt

BATCH_CELLS = 50000
SPELLINGS_MAX = 200  # a column with more is no list of labels
SPELLING_BYTES_MAX = 100
TELEPHONE_BYTES_MIN = 8
LEADING_ZERO = re.compile(rb"0(?<![0-9]0)")
DOTTED_NUMBERS = re.compile(rb"\.[0-9]+\.[0-9]+\.")
DIGITS_ALIKE = bytes.maketrans(b"023456789", b"111111111")
LOOSE_ACCENT = re.compile("[\u0300-\u037f]")
DAY_COUNT = re.compile("[2-5][0-9]{4}(?![0-9])")  # a spreadsheet would show it as a date of our time
DATE_NAME = re.compile(r"(?i:date|datum|fecha|^day$)|_(at|on)$")
# What may stand before an amount: a bound, a currency, or what keeps a spreadsheet from reading a number.
# R12 is a name, so a currency that starts with a capital needs a space.
LEAD = re.compile(r"""([A-Z]{0,2}\$|[<>]=?|~|'|="?|kr|zł)[ .-]*|([A-Z]{3}|R[Mps]?|F[rt]|Kč)[.-]* [ .-]*""")
MEASURE = re.compile(r"([^0-9]*)[0-9](?:[0-9.,' \u00a0\u202f-]*[0-9])?([^0-9]*)")
# 31/12/2026, 31.12.2026, 2026/12/31, 31-Dec-26, Dec 31, 2026 and 2026-1-2; not 2026-12-31 or 1.2.3.
FOREIGN_DATE = re.compile(
    r"(D/D/(Y|D)|D\.D\.Y|D-D-Y|Y/D/D|Y\.D\.D|D-M-(Y|D)|D M Y|M D, Y|(?![0-9-]{10})Y-D-D)(?![0-9])"
    .replace("D", "[0-9]{1,2}").replace("Y", "[0-9]{4}").replace("M", "[A-Za-z]{3,}"))


class Trait(Enum):
    """What a cell can be. A cell may be several."""

    NUMBER = auto()
    POINT_ONLY = auto()  # a number only with a decimal point
    COMMA_ONLY = auto()
    AMBIGUOUS = auto()  # another number with each mark, as 1,200 is
    RESPELLED = auto()
    SIGNED = auto()  # negative, or with a fraction
    PLUS = auto()
    CODE = auto()
    OTHER_LENGTH = auto()
    OTHER_UNIT = auto()
    MISSING = auto()
    WORDS = auto()
    MEASURE = auto()  # a number with a word: 5 kg, kr 5
    DATE = auto()  # in a form that SQLite does not read
    LOOSE_ACCENT = auto()
    TWIN = auto()  # differs from an earlier cell only in case, width, blanks or a full stop
    DAY_COUNT = auto()


def is_measure(cell: str) -> bool:
    """A number with one word or sign before or after it."""
    match = MEASURE.fullmatch(cell)
    if not match:
        return False
    lead, unit = match.groups()
    is_word = unit.startswith(" ") and " " not in unit[1:]
    if len(unit.encode()) > (12 if is_word else 5):
        return False
    return bool(LEAD.fullmatch(lead) if lead.strip(" .,-") else unit)


def composed(cell: str) -> str:
    """With its accents joined to their letters, as keyboards type them."""
    return unicodedata.normalize("NFC", cell) if LOOSE_ACCENT.search(cell) else cell


def shapes_of(cells: Sequence[str]) -> Sequence[object]:
    """Cells that differ only in their digits have the same traits, so one of each shape is enough to look at.

    Leading zeros do count, and so do the digits of what may be an IP address.
    """
    joined = "\0".join(cells).encode()
    if DOTTED_NUMBERS.search(joined):
        return cells
    return LEADING_ZERO.sub(b"\xff", joined).translate(DIGITS_ALIKE).split(b"\0")


class Column:
    def __init__(self, name: str, notes: list[str]) -> None:
        self.name, self.notes = name, notes
        self.counts: Counter[Trait] = Counter()
        self.firsts: dict[Trait, tuple[int, str]] = {}  # the line and the text of the first cell with each trait
        self.spellings: set[str] = set()
        self.words: set[str] = set()  # the same, each in one form
        self.unit = ""
        self.length = 0  # of the first number
        self.fraction = {".": False, ",": False}  # whether that decimal mark would give any cell one
        self.mark = ""  # the decimal mark; none for a column of text
        self.type = "INTEGER"

    def traits_of(self, cell: str) -> dict[Trait, object]:
        if not cell.strip(" \t"):
            return {}
        point, comma = read_number(cell, "."), read_number(cell, ",")
        number = point or comma
        if not number and is_missing(cell):
            return {Trait.MISSING: True}
        if not number:
            return {Trait.WORDS: True, Trait.MEASURE: is_measure(cell), Trait.DATE: FOREIGN_DATE.match(cell),
                    Trait.LOOSE_ACCENT: composed(cell) != cell}
        self.fraction["."] |= bool(point and not point.whole)
        self.fraction[","] |= bool(comma and not comma.whole)
        self.length = self.length or len(cell.encode())
        self.unit = self.unit or number.unit
        return {
            Trait.NUMBER: True,
            Trait.POINT_ONLY: not comma,
            Trait.COMMA_ONLY: not point,
            Trait.AMBIGUOUS: point and comma and point.plain != comma.plain,
            Trait.RESPELLED: cell.lstrip(" ").strip("0123456789+-eE" + ("." if point else ",")) or cell.endswith("-"),
            Trait.SIGNED: number.plain.startswith("-") or not number.whole,
            Trait.PLUS: number.plus,
            Trait.CODE: number.is_code,
            Trait.OTHER_LENGTH: len(cell.encode()) != self.length,
            Trait.OTHER_UNIT: number.unit not in ("", self.unit),
        }

    def is_twin(self, cell: str) -> bool:
        cell = composed(cell)
        if cell in self.spellings or len(cell.encode()) > SPELLING_BYTES_MAX:
            return False
        self.spellings.add(cell)
        word = unicodedata.normalize("NFKC", cell).casefold().replace("\u00ad", "").rstrip(". ").lstrip(" ")
        known = word in self.words
        self.words.add(word)
        return known

    def count(self, trait: Trait, count: int, line: int, cell: str) -> None:
        self.counts[trait] += count
        self.firsts.setdefault(trait, (line, cell))

    def survey(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Takes the next batch of the column's cells."""
        shapes = shapes_of(cells)
        first_index = dict(zip(reversed(shapes), reversed(range(len(cells)))))
        traits = {}
        for shape, count in Counter(shapes).items():
            index = first_index[shape]
            traits[shape] = self.traits_of(cells[index])
            for trait in filter(traits[shape].get, traits[shape]):
                self.count(trait, count, lines[index], cells[index])
        if self.counts[Trait.WORDS] and len(self.spellings) < SPELLINGS_MAX:
            for line, cell, shape in zip(lines, cells, shapes):
                if cell in self.spellings or len(self.spellings) == SPELLINGS_MAX or Trait.WORDS not in traits[shape]:
                    continue
                if self.is_twin(cell):
                    self.count(Trait.TWIN, 1, line, cell)
        if not self.counts[Trait.WORDS] and DATE_NAME.search(self.name):
            for line, cell in zip(lines, cells):
                if DAY_COUNT.match(cell):
                    self.count(Trait.DAY_COUNT, 1, line, cell)

    def note(self, trait: Trait, what: str) -> None:
        line, cell = self.firsts[trait]
        more = f" (and {self.counts[trait] - 1} more)" if self.counts[trait] > 1 else ""
        self.notes.append(f'column "{excerpt(self.name)}": "{excerpt(cell)}" on line {line}{more} {what}')

    def obstacle(self) -> Trait | None:
        """The trait that keeps a column with numbers from being numeric."""
        counts = self.counts
        if counts[Trait.WORDS]:
            return Trait.WORDS
        if counts[Trait.POINT_ONLY] and counts[Trait.COMMA_ONLY]:
            return min(Trait.COMMA_ONLY, Trait.POINT_ONLY, key=counts.__getitem__)
        if counts[Trait.PLUS] and not counts[Trait.SIGNED]:
            return Trait.PLUS
        return next((trait for trait in (Trait.CODE, Trait.OTHER_UNIT) if counts[trait]), None)

    def settle_as_text(self, obstacle: Trait) -> None:
        counts = self.counts
        self.type = "TEXT"
        if obstacle in (Trait.CODE, Trait.PLUS):
            all_codes = counts[Trait.CODE] + counts[Trait.PLUS] >= counts[Trait.NUMBER] and (
                obstacle is Trait.CODE or self.length >= TELEPHONE_BYTES_MIN)
            cause, misleads = "looks like a code", not all_codes and counts[Trait.OTHER_LENGTH] > 0
        else:
            cause = {Trait.OTHER_UNIT: "has another unit than the cells above",
                     Trait.WORDS: "is not a number"}.get(obstacle, "has another decimal mark than other cells")
            misleads = 10 * counts[Trait.NUMBER] >= counts[Trait.WORDS]
        what = f"{cause}, so the column is text: sum, avg, max and ORDER BY do not see its numbers as numbers"
        if misleads:
            self.note(obstacle, what)
        elif 2 * counts[Trait.DATE] > counts[Trait.WORDS]:
            self.note(Trait.DATE, "is not a date as SQLite writes them (2026-12-31), so it sorts and compares as text")
        elif 2 * counts[Trait.MEASURE] > counts[Trait.WORDS]:
            self.note(Trait.MEASURE, what)
        if counts[Trait.TWIN]:
            self.note(Trait.TWIN, "is spelled a little differently further up, and = and GROUP BY tell the two apart")
        if counts[Trait.LOOSE_ACCENT]:
            self.note(Trait.LOOSE_ACCENT, "stores its accents apart from their letters, and they were joined")

    def note_reading(self, trait: Trait) -> None:
        number = read_number(self.firsts[trait][1], self.mark)
        other = "comma" if self.mark == "." else "point"
        doubt = f", though with a decimal {other} it is another number" if trait is Trait.AMBIGUOUS else ""
        self.note(trait, f"was read as {number.plain if number else 'a number'}{doubt}")

    def settle(self, separator: str, usual_mark: str) -> None:
        """Chooses the type. `usual_mark` is the decimal mark that the file's other columns show, if any."""
        counts = self.counts
        if obstacle := self.obstacle():
            self.settle_as_text(obstacle)
            return
        if not counts[Trait.NUMBER]:
            self.type = "TEXT" if counts[Trait.MISSING] else "INTEGER"
            return
        shown_mark = "," if counts[Trait.COMMA_ONLY] else "." if counts[Trait.POINT_ONLY] else ""
        has_comma = "," in self.firsts.get(Trait.AMBIGUOUS, (0, ""))[1]
        self.mark = shown_mark or usual_mark or ("," if separator == ";" and has_comma else ".")
        self.type = "REAL" if self.fraction[self.mark] else "INTEGER"
        point_is_sure = self.mark == "." and not has_comma and (usual_mark or separator in ("", ","))
        if counts[Trait.AMBIGUOUS] and not shown_mark and not point_is_sure:
            self.note_reading(Trait.AMBIGUOUS)
        elif counts[Trait.RESPELLED]:
            self.note_reading(Trait.RESPELLED)
        elif counts[Trait.COMMA_ONLY] and separator != ";":
            self.note_reading(Trait.COMMA_ONLY)
        if counts[Trait.DAY_COUNT] == counts[Trait.NUMBER]:
            self.note(Trait.DAY_COUNT, "may be a spreadsheet's count of days; date(x + 2415018.5) gives the date")
        if counts[Trait.MISSING]:
            self.note(Trait.MISSING, "was read as NULL, which sum, avg and count leave out")

    def read(self, cells: Sequence[str]) -> Sequence[object]:
        if not self.mark:
            texts = map(composed, cells) if self.counts[Trait.LOOSE_ACCENT] else cells
            return [text or None for text in texts]
        convert = float if self.type == "REAL" else int
        try:  # most columns are spelled as Python spells numbers, but for the decimal mark
            plain = cells if self.mark == "." else [cell.replace(".", "").replace(",", ".") for cell in cells]
            return [convert(cell) if cell else None for cell in plain]
        except ValueError:
            numbers = {cell: read_number(cell, self.mark) for cell in set(cells)}
            return [number and convert(number.plain) for number in map(numbers.get, cells)]


def batches(table: Table) -> Iterator[tuple[Sequence[int], Iterator[Sequence[str]]]]:
    """The lines of some rows, and their cells a column at a time."""
    rows = table.rows()
    while batch := list(islice(rows, BATCH_CELLS // len(table.columns))):
        lines, cells = zip(*batch)
        yield lines, zip(*cells)


def type_columns(table: Table, named_as_tsv: bool) -> list[Column]:
    """Adds to the table's notes."""
    columns = [Column(name, table.notes) for name in table.columns]
    for lines, cells_by_column in batches(table):
        for column, cells in zip(columns, cells_by_column):
            column.survey(cells, lines)
    # Only a file with no commas between its fields can have been saved with decimal commas throughout.
    separator = "\t" if named_as_tsv and len(columns) == 1 and table.separator == "," else table.separator
    marks = {mark for mark, trait in ((".", Trait.POINT_ONLY), (",", Trait.COMMA_ONLY))
             for column in columns if column.counts[trait] and not column.obstacle()}
    usual_mark = marks.pop() if len(marks) == 1 and separator not in ("", ",") else ""
    for column in columns:
        column.settle(separator, usual_mark)
    return columns


def typed_rows(table: Table, columns: list[Column]) -> Iterator[tuple[object, ...]]:
    for _, cells_by_column in batches(table):
        yield from zip(*(column.read(cells) for column, cells in zip(columns, cells_by_column)))
