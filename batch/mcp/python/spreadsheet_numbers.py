"""Numbers as spreadsheets and people write them: 1,234.5 and 1.234,5, (12), 12-, $5, 7%."""

from __future__ import annotations

import re
from typing import NamedTuple

CELL_CHARACTERS_MAX = 118
WHOLE_DIGITS_MAX = 18
REAL_DIGITS_MAX = 15
UNIT = re.compile("[%$€£¥￥₹₩₽₺₪％]")
PADDING = " \1"  # \1 stands for the unit
ASCII_TWINS: dict[int, int] = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full width
    **{ord(sign): ord(twin) for sign, twin in zip("\u00a0\u2009\u202f\u3000\u2212\u2013\u2019", "    --'")},
}
MISSING = set(r"na n/a n.a. nan <na> null none nil \n - -- – — ? . #n/a #num! #div/0! #ref! #name? #null! #value! #nv "
              "#wert!".split())


class Number(NamedTuple):
    plain: str  # as Python reads it
    unit: str  # a currency's sign, %, or nothing
    whole: bool
    plus: bool = False  # it was written with one, as a telephone number is too
    is_code: bool = False  # 007, or more digits than a number keeps


def unsigned_pattern(mark: str) -> re.Pattern[str]:
    """Groups have three digits, or two before the last as in India. 1e234, with no sign, is more likely a hash."""
    groups = [rf"(?:{re.escape(sign)}\d{{3}})+" for sign in ".' " if sign != mark]
    groups += [r"(?:,\d{2,3})*,\d{3}"] if mark == "." else []
    fraction = r"\.\d*" if mark == "." else r",\d+"
    return re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:{'|'.join(groups)}))({fraction})?([eE](?:[+-]\d{{1,3}}|\d{{1,2}}))?")


UNSIGNED = {mark: unsigned_pattern(mark) for mark in ".,"}


def is_ip_address(text: str) -> bool:
    parts = text.split(".")
    return len(parts) == 4 and all(part.isdigit() and int(part) < 256 for part in parts)


def split_sign(text: str) -> tuple[str, str]:
    """Gives "-", "+" or "", and the rest."""
    if len(text) > 2 and text[0] == "(" and text[-1] == ")":
        return "-", text[1:-1]
    if text.startswith(("-", "+")):
        return text[0], text[1:]
    return ("-", text[:-1]) if text.endswith("-") else ("", text)


def read_number(cell: str, mark: str) -> Number | None:
    """`mark` is the decimal mark, "." or ",". The other may group thousands, as may a space or an apostrophe."""
    units = UNIT.findall(cell)
    text = UNIT.sub("\1", cell).translate(ASCII_TWINS)
    if len(units) > 1 or len(text) > CELL_CHARACTERS_MAX or "\1" in cell or not text.isascii() or is_ip_address(text):
        return None
    unit = "".join(units)
    if unit and text.strip(PADDING) == "-":  # how the accounting format shows zero
        return Number("0", unit, True)
    if text.endswith(mark + "-"):  # a round price: 30,-
        text = text[:-1] + "0"
    sign, text = split_sign(text.strip(PADDING))
    minus, text = sign.strip("+"), text.strip(PADDING)
    if text.lower() in ("inf", "infinity"):
        return Number(minus + "inf", unit, False, sign == "+")
    match = UNSIGNED[mark].fullmatch(text)
    if not match:
        return None
    grouped, fraction, exponent = match.groups("")
    digits = "".join(filter(str.isdigit, grouped))
    if not digits and not fraction[1:]:
        return None
    whole = not fraction and not exponent
    is_code = len(digits) > 1 and digits[0] == "0" or len(digits) > (WHOLE_DIGITS_MAX if whole else REAL_DIGITS_MAX)
    return Number(minus + digits + fraction.replace(",", ".") + exponent, unit, whole, sign == "+", is_code)


def is_number(cell: str) -> bool:
    return bool(read_number(cell, ".") or read_number(cell, ","))


def is_missing(cell: str) -> bool:
    """NA, null, a dash, #DIV/0! and their like."""
    return cell.lower() in MISSING
