"""Reads a table as people save it: CSV and TSV from any spreadsheet, JSON and JSON Lines. Cells stay text.

What had to be guessed becomes a note, and what cannot be guessed is a TableError that names the line. The rules are
those of jobs/table/, which reads a matrix's rows. Both are tested with tests/fixtures/tables.json.
"""

from __future__ import annotations

import json
import mmap
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from spreadsheet_numbers import is_missing, is_number

COLUMNS_MAX = 2000
ROW_CHARACTERS_MAX = 64 << 20
NAME_BYTES_MAX = 1000
SAMPLE_ROWS = 100
SAMPLE_COLUMNS = 64
LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
QUOTED_TEXT = re.compile(r'[^"]*(?:""[^"]*)*')
TOTAL = re.compile(r"(?:totals?|subtotal|sum|summe|gesamt(?:summe|ergebnis)?|totaal|totale|suma|somme|итого|合计|合計"
                   r"|total [^:]{1,24}|[^:]{1,24} total)(?::|\Z)", re.IGNORECASE)
COMMENT = "is a comment, and was left out"
HEADER = "repeats the header, and was left out"
SHORT = "has fewer fields than the header, and was read as a row whose last cells are empty"
SUM = "looks like a total, but was read as a row like any other; if it is one, leave it out"
FOOTNOTE = "looks like a footnote, but was read as a row like any other; if it is one, leave it out"
JOINED = 'has a quoted cell that takes in the lines below it; if those are rows, write the quote as "" in a quoted cell'


class TableError(Exception):
    pass


class Record(NamedTuple):
    line: int
    fields: list[str]  # without the blanks around them, unless those were inside quotes
    quoted_lines: list[str]  # its lines in the file, if any field has quotes
    after_gap: bool  # an empty line comes before it


def shorten(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def excerpt(cell: str) -> str:
    start = shorten(cell, 44)
    return start if start == cell else start + "..."


class Table:
    def __init__(self) -> None:
        self.columns: list[str] = []  # not empty, and distinct whatever their case
        self.notes: list[str] = []
        self.separator = ""  # none for JSON

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and a cell for each column. A cell that the row lacks, or that is null, is empty."""
        raise NotImplementedError

    def add_column(self, name: str, place: int) -> None:
        wanted = shorten(name, NAME_BYTES_MAX)
        own = wanted or f"column{place}"
        taken = {column.encode().lower() for column in self.columns}  # SQLite folds only ASCII
        while own.encode().lower() in taken:
            own += f"_{place}"
        if wanted and own != wanted:
            self.notes.append(f'two columns are named "{excerpt(name)}", so the later one is "{excerpt(own)}"')
        self.columns.append(own)


class Text:
    """A file without what an editor, DOS or a chat leaves around the table. It is mapped, since it may be large."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.start, self.end, self.first_line = 3 * (self.data[:3] == b"\xef\xbb\xbf"), len(self.data), 1
        if self.data.find(b"\0") >= 0:
            raise UnicodeError
        self.trim_end(b"\x1a\r\n ")
        if self.end - self.start >= 6 and self.data[self.start:self.start + 3] == b"```":
            self.trim_end(b"`")
            self.skip_line()

    def trim_end(self, characters: bytes) -> None:
        while self.end > self.start and self.data[self.end - 1] in characters:
            self.end -= 1

    def skip_line(self) -> None:
        self.start = next(LINE.finditer(self.data, self.start, self.end)).end()
        self.first_line += 1

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate((line[1].decode() for line in LINE.finditer(self.data, self.start, self.end)), self.first_line)


def split_quoted(number: int, line: str, more: Iterator[tuple[int, str]],
                 separator: str) -> tuple[list[str], list[str]]:
    """The fields and the lines of a record that has quotes. A quote within a bare field, as in 5" nail, is text.

    The csv module cannot do this: it allows no blanks after a closing quote, and does not say which fields had quotes.
    """
    blanks = " " if separator == "\t" else " \t"
    fields, lines, quoted = [], [line], False
    while True:
        field, found, rest = line.partition(separator)
        if field.lstrip(blanks).startswith('"'):
            quoted, line, parts, size = True, line.lstrip(blanks)[1:], [], 0
            while (end := next(QUOTED_TEXT.finditer(line)).end()) == len(line):
                parts.append(line)
                size += len(line)
                later, line = next(more, (0, ""))
                if not later or size > ROW_CHARACTERS_MAX:
                    raise TableError(f'a quote in the row on line {number} is never closed; write a quote inside a '
                                     'cell as ""')
                lines.append(line)
            field = "\n".join([*parts, line[:end]]).replace('""', '"')
            after, found, rest = line[end + 1:].partition(separator)
            if after.strip(blanks):
                raise TableError(f'the row on line {number} has text after a closing quote; put the whole cell in '
                                 'quotes, and write a quote inside it as ""')
        else:
            field = field.strip(blanks)
        fields.append(field)
        if not found:
            return fields, lines if quoted else []
        line = rest


def split_records(text: Text, separator: str, quotes_are_text: bool) -> Iterator[Record]:
    blanks = " " if separator == "\t" else " \t"
    lines, after_gap = text.lines(), False
    for number, line in lines:
        if '"' in line and not quotes_are_text:
            fields, quoted_lines = split_quoted(number, line, lines, separator)
        else:
            fields, quoted_lines = [field.strip(blanks) for field in line.split(separator)], []
        if len(fields) > COLUMNS_MAX:  # a spreadsheet may pad rows with thousands of empty ones
            if any(fields[COLUMNS_MAX:]):
                raise TableError(f"line {number} has more than the limit of {COLUMNS_MAX} columns")
            del fields[COLUMNS_MAX:]
        yield Record(number, fields, quoted_lines, after_gap)
        after_gap = not any(fields)


class SampleRow:
    """What one of the first rows is like. The sets hold column numbers."""

    def __init__(self, record: Record) -> None:
        self.line, self.after_gap, self.count = record.line, record.after_gap, len(record.fields)
        self.filled = sum(map(bool, record.fields))
        self.is_comment = record.fields[0].startswith("# ")
        self.is_title = self.filled == 1 and (self.count > 1 or bool(re.search("[ #]", record.fields[0])))
        cells = {i: cell for i, cell in enumerate(record.fields[:SAMPLE_COLUMNS]) if cell}
        self.numbers = {i for i, cell in cells.items() if is_number(cell)}
        # What cannot name a column: numbers that are not years, and NA and its like.
        self.values = {i for i, cell in cells.items()
                       if is_missing(cell) or i in self.numbers and not re.fullmatch("(19|20)[0-9][0-9]", cell)}
        self.words = set(cells) - self.numbers - self.values


class Sample:
    """The first rows, as one separator splits them."""

    def __init__(self, text: Text, separator: str) -> None:
        self.rows: list[SampleRow] = []
        if not self.read(text, separator, False) and separator == "\t":
            self.read(text, separator, True)
        # The commonest number of fields above one, and how many rows have it.
        self.width, self.votes = (Counter(row.count for row in self.rows if row.count > 1).most_common() or [(1, 0)])[0]

    def read(self, text: Text, separator: str, quotes_are_text: bool) -> bool:
        """A fault in the text only ends the sample: with the right separator it is found again."""
        self.rows = []
        try:
            for record in split_records(text, separator, quotes_are_text):
                self.rows += [SampleRow(record)] if any(record.fields) else []
                if len(self.rows) == SAMPLE_ROWS:
                    break
        except TableError:
            return False
        return True

    def numeric_below(self, index: int) -> set[int]:
        """The columns in which most rows after this one have a number."""
        below = self.rows[index + 1:]
        counts = Counter(column for row in below for column in row.numbers)
        return {column for column, count in counts.items() if 2 * count > len(below)}

    def find_header(self) -> int:
        """The first row, unless the first full one is further down and something shows that the table starts there."""
        most = max((row.filled for row in self.rows if row.count == self.width), default=0)
        for index, row in enumerate(self.rows):
            lacks_only_first = row.filled + 1 == most and 0 not in row.words | row.numbers | row.values  # as in pandas
            starts_table = index and row.after_gap and 2 * row.filled > most
            if row.is_comment or not (row.filled >= most or lacks_only_first or starts_table):
                continue
            only_notes_above = all(above.is_title or above.is_comment for above in self.rows[:index])
            shown = only_notes_above or row.after_gap or row.words & self.numeric_below(index)
            return index if shown and not row.values else 0
        return 0


class Delimited(Table):
    def __init__(self, text: Text) -> None:
        super().__init__()
        self.text, self.quotes_are_text = text, False
        self.separator = self.take_separator_line() or self.choose_separator()
        self.header_line = self.choose_header()
        self.places: list[int] = []  # for each column, its field
        self.left_out: set[int] = set()  # the lines of comments and repeated headers
        self.names: list[str] = []
        self.named = 0  # the fields up to the last that has a name
        try:
            self.survey()
        except TableError as first:
            if self.separator != "\t":
                raise
            self.quotes_are_text = True
            try:
                self.survey()
            except TableError:
                raise first from None
            self.notes.append(f"its quotes were read as ordinary text, since {str(first).partition(';')[0]}")
        if not self.columns:
            raise TableError("it is empty; a table starts with a line of column names")

    def take_separator_line(self) -> str:
        """Excel's hint, which it pads like any row when it saves the file again."""
        hint = re.fullmatch(r'"?sep=([\t-!#-\x7f])(?:\1|[" ])*', next(self.text.lines())[1], re.IGNORECASE)
        if hint:
            self.text.skip_line()
        return hint[1] if hint else ""

    def choose_separator(self) -> str:
        """The one that most rows agree on. A comma loses a tie, as it is also in numbers and sentences."""
        samples = {separator: Sample(self.text, separator) for separator in "\t;,|"}
        best, best_votes, passed_over = "", 0, ""
        for separator, sample in samples.items():
            header, count = sample.find_header(), len(sample.rows)
            splits = count and sample.rows[header].count > 1 and (not header or 2 * sample.votes > count - header)
            if splits and sample.votes > best_votes:
                best, best_votes = separator, sample.votes
            elif 1 < sample.votes == count - 1 and separator != ",":
                passed_over = separator.replace("\t", "\\t")
        if best:
            return best
        if passed_over:
            self.notes.append(f'it was read as one column, though every row below the first has a "{passed_over}"; if '
                              "the first is a title, remove it")
        # 1,5 and 1,200 below a single name are one column.
        by_comma, by_line = samples[","].rows, samples[";"].rows
        only_numbers = not any(row.count > 1 or row.words for row in by_line[1:]) and len(by_line) >= len(by_comma)
        return "\t" if samples[","].votes and only_numbers and by_comma[0].count == 1 else ","

    def choose_header(self) -> int:
        sample = Sample(self.text, self.separator)
        rows, index = sample.rows, sample.find_header()
        if not rows:
            return 0
        if rows[0].count == 1 and 2 * sample.votes < len(rows) - index and not rows[0].is_comment:
            index = 0
        header = rows[index]
        if index:
            self.notes.append(f"the header is on line {header.line}; what is above it was left out")
        if header.values & header.numbers & sample.numeric_below(index):
            self.notes.append(f"line {header.line} was read as the header, though it has numbers; if it is data, put "
                              "the columns' names above it")
        elif self.separator != "|" and index + 3 < len(rows) and not (second := rows[index + 1]).numbers:
            if second.words & sample.numeric_below(index + 1):
                self.notes.append(f"line {second.line} was read as data, though it has words where the rows below have "
                                  "numbers; if it holds units or names, remove it")
        return header.line

    def records(self) -> Iterator[Record]:
        """Those below the header that are not blank."""
        for record in split_records(self.text, self.separator, self.quotes_are_text):
            below = record.line - self.header_line
            if below == 0:
                self.names = [name.strip(" \u00a0") for name in record.fields]
                self.named = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
            elif below < 0 or below == 1 and self.separator == "|" and not "".join(record.fields).strip("-:"):
                continue  # a title, or the line of dashes below a Markdown table's header
            elif any(record.fields) or record.quoted_lines and len(self.names) == 1:  # there "" is a row with no value
                yield record

    def lines_are_rows(self, record: Record) -> bool:
        """True when the record spans lines that would each be a whole row if its quotes were ordinary text."""
        lines = record.quoted_lines
        return len(lines) > 1 and self.named > 1 and not any(line.startswith("\t") for line in lines[1:]) and all(
            self.named <= line.count(self.separator) + 1 <= len(self.names) for line in lines if line)

    def oddity(self, record: Record, first_filled: str) -> str:
        fields = record.fields
        if len(record.quoted_lines) > 1:
            if self.lines_are_rows(record) or self.separator == "\t" and any("\n" in f and "\t" in f for f in fields):
                return JOINED
        if self.named < 2:
            return ""
        if len(fields) < self.named:
            return COMMENT if len(fields) == 1 and fields[0].startswith("#") and not record.quoted_lines else SHORT
        if fields[:self.named] == self.names[:self.named]:
            return HEADER
        if record.after_gap and " " in fields[0] and not any(fields[1:]) and not is_number(fields[0]):
            return FOOTNOTE
        return SUM if TOTAL.match(first_filled) and any(map(is_number, fields)) else ""

    def survey(self) -> None:
        """Checks every row, and finds the columns."""
        counts: Counter[str] = Counter()
        firsts: dict[str, tuple[int, str]] = {}
        used: set[int] = set()
        row_count, last_line, unlabelled = 0, 0, None
        self.left_out = set()
        for record in self.records():
            fields = record.fields
            first_filled = fields[0] or next(filter(None, fields), "")
            if oddity := self.oddity(record, first_filled):
                counts[oddity] += 1
                firsts.setdefault(oddity, (record.line, first_filled))
            if oddity in (COMMENT, HEADER):
                self.left_out.add(record.line)
                continue
            if oddity == JOINED and self.separator == "\t" and self.lines_are_rows(record):
                raise TableError(f"a quote on line {record.line} joins it to the rows below; put that cell in quotes, "
                                 'and write the quote as ""')
            if any(fields[len(self.names):]):
                raise TableError(f"line {record.line} has {len(fields)} fields, but the header on line "
                                 f"{self.header_line} has {len(self.names)}; put quotes around a cell that holds the "
                                 "separator, and an empty line below a title")
            if not all(self.names):
                used.update(i for i, field in enumerate(fields) if field)
            if not fields[0] and unlabelled is None:
                unlabelled = (record.line if any(map(is_number, fields)) else 0, first_filled)
            row_count, last_line = row_count + 1, record.line
        self.places = [i for i, name in enumerate(self.names) if name or i in used]
        for place in self.places:
            self.add_column(self.names[place], place + 1)
        if row_count > 2 and unlabelled and unlabelled[0] == last_line and SUM not in counts:  # AutoSum gives no label
            counts[SUM], firsts[SUM] = 1, unlabelled
        for oddity in filter(counts.get, (COMMENT, HEADER, SHORT, SUM, FOOTNOTE, JOINED)):
            line, cell = firsts[oddity]
            more = f" (and so {counts[oddity] - 1} more)" if counts[oddity] > 1 else ""
            self.notes.append(f'line {line}, "{excerpt(cell)}", {oddity}{more}')

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        for line, fields, _, _ in self.records():
            if line in self.left_out:
                continue
            if not len(fields) == len(self.places) == len(self.names):
                fields = [fields[place] if place < len(fields) else "" for place in self.places]
            yield line, fields


class JsonRows(Table):
    """An object is a row. A cell is a string's text, and any other value as it stands, so 1.10 stays 1.10."""

    GAP = re.compile(r"[ \t\r\n,:]*")

    def __init__(self, text: Text, named_as_lines: bool) -> None:
        super().__init__()
        self.text, self.first_line = text.data[text.start:text.end].decode(), text.first_line
        self.decoder = json.JSONDecoder(parse_int=str, parse_float=str)
        self.start = self.skip_gap(0)
        first_end = self.check()
        is_whole = first_end == len(self.text.rstrip())
        wrapped = self.wrapped_list() if is_whole and not named_as_lines else None
        if is_whole and self.text.startswith("[", self.start):
            self.start += 1
        elif wrapped is not None:
            self.start = wrapped + 1
        self.keys: dict[str, None] = {}
        self.non_finite_at: int | None = None
        for _, row in self.objects():
            self.keys.update(dict.fromkeys(row))
            if len(self.keys) > COLUMNS_MAX:
                raise TableError(f"it has more than the limit of {COLUMNS_MAX} columns")
        if not self.keys:
            raise TableError('it has no rows; write [{"name": "value"}, ...]')
        if self.non_finite_at is not None:
            self.notes.append(f"NaN or Infinity, first on line {self.line_of(self.non_finite_at)}, was read as null")
        if wrapped is not None:
            self.notes.append(f"the rows are the list on line {self.line_of(wrapped)}; what is around it was left out")
        for place, key in enumerate(self.keys, 1):
            self.add_column(key, place)

    def line_of(self, at: int) -> int:
        return self.first_line + self.text.count("\n", 0, at)

    def skip_gap(self, at: int) -> int:
        return next(self.GAP.finditer(self.text, at)).end()

    def check(self) -> int:
        """Checks that the text is JSON values, and says where the first one ends. It keeps none of their objects."""
        checker = json.JSONDecoder(parse_int=str, object_pairs_hook=len)
        first_end, at = 0, self.start
        try:
            while at < len(self.text):
                end = checker.raw_decode(self.text, at)[1]
                first_end, at = first_end or end, self.skip_gap(end)
        except json.JSONDecodeError as problem:
            raise TableError(f"not valid JSON at line {self.line_of(problem.pos)}, column {problem.colno}: "
                             f"{problem.msg}") from None
        return first_end

    def members(self, at: int) -> Iterator[tuple[str, object, int, int]]:
        """Each key of the object that starts at `at`, with its value, and where that starts and ends."""
        at = self.skip_gap(at + 1)
        while self.text[at] != "}":
            key, at = self.decoder.raw_decode(self.text, at)
            start = self.skip_gap(at)
            value, end = self.decoder.raw_decode(self.text, start)
            yield key, value, start, end
            at = self.skip_gap(end)

    def wrapped_list(self) -> int | None:
        """{"cases": [{...}, ...]} stands for its list."""
        members = self.members(self.start) if self.text.startswith("{", self.start) else iter(())
        lists = [at for _, value, at, _ in members if isinstance(value, list) and value and isinstance(value[0], dict)]
        return lists[0] if len(lists) == 1 else None

    def objects(self) -> Iterator[tuple[int, dict[str, str]]]:
        at, counted, line = self.skip_gap(self.start), 0, self.first_line
        while at < len(self.text) and self.text[at] != "]":
            line, counted = line + self.text.count("\n", counted, at), at
            if self.text[at] != "{":
                raise TableError(f'line {line}: a row is an object, as in {{"name": "value"}}')
            row: dict[str, str] = {}
            end = at + 1
            for key, value, start, end in self.members(at):
                if key in row:
                    raise TableError(f'line {line}: the row has "{excerpt(key)}" twice; remove one')
                row[key] = self.cell(value, start, end)
            yield line, row
            at = self.skip_gap(self.skip_gap(end) + 1)

    def cell(self, value: object, start: int, end: int) -> str:
        if isinstance(value, str):
            if "\0" in value:
                raise TableError(f"a value on line {self.line_of(start)} has a NUL")
            return value
        if isinstance(value, float) and self.non_finite_at is None:  # every finite number is a str
            self.non_finite_at = start
        return "" if value is None or isinstance(value, float) else self.text[start:end]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return ((line, [row.get(key, "") for key in self.keys]) for line, row in self.objects())


def open_table(path: Path) -> Table:
    """Reads and checks a file that is not empty. One that is not text is a UnicodeError."""
    text, suffix = Text(path), path.suffix.lower()
    named_as_lines = suffix in (".jsonl", ".ndjson")
    starts_like_json = re.compile(rb"\s*[\[{]").match(text.data, text.start)
    if named_as_lines or suffix in (".json", ".geojson") or starts_like_json and suffix not in (".csv", ".tsv", ".txt"):
        return JsonRows(text, named_as_lines)
    return Delimited(text)
