"""Names, numbers, dates, coordinates and time zones as people type them. Each parser raises ValueError with the fix."""

import re
import unicodedata
import zoneinfo
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache

from dateutil import parser

from spoorkit.core.errors import MissingOptionError
from spoorkit.core.options import DateOrder

_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
SPACES = "\0 \t\r\n\x1a\xa0\u202f\u3000" + _INVISIBLE
"""What is trimmed from a cell. Old loggers end a file with \\x1a."""
_TIDIED = dict.fromkeys(range(0x20), " ") | dict.fromkeys(map(ord, _INVISIBLE))

_YEAR_FIRST = re.compile(r"(?<![\d./-])(\d{4})([-/.:_]) ?(\d\d?)\2 ?(\d\d?)(?!\d)\.?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?) ?([-/._ ]) ?(\d\d?) ?\2 ?(\d{4}|\d\d)(?![\d:])\.?")
_OFFSET = re.compile(r"(.*:\d\d(?:[.,]\d+)?) ?(Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)")
_DATE_ADVICE = "Write it as 2026-01-31 or 2026-01-31 14:30."
_LONGEST_VALUE = 100

_PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d\d?)?")
_IN_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([ ',.])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_DEGREES = r"\d+(?:[.,]\d+)?(?:E[+-]\d\d)?"


class AmbiguousNumberError(ValueError):
    """It is a number, but which is in doubt."""


class NumericCell(str):
    """The text of a cell that a workbook stores as a number, so that its point is always the decimal separator."""


def tidy(text: str) -> str:
    """Text without invisible differences: odd spaces, control characters, and how macOS spells accents."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TIDIED).split())


def name_key(name: str) -> str:
    """Equal for names that people would call the same."""
    return tidy(re.sub(r"[_-]", " ", name)).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").casefold()


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in letter case or spacing, all spelled as most of them are."""
    tidied = [tidy(name) for name in names]
    commonest: dict[str, str] = {}
    for name, _ in Counter(tidied).most_common():
        commonest.setdefault(name.casefold(), name)
    return [commonest[name.casefold()] for name in tidied]


def is_missing(text: str) -> bool:
    return text.strip().casefold() in {"", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-", "?"}


def is_unnamed(text: str) -> bool:
    """Words that stand in for a name would otherwise make one animal of many."""
    return is_missing(text) or name_key(text) in {"unknown", "unk", "unidentified", "unnamed", "unsorted"}


def parse_number(text: str) -> float:
    """With a decimal point or a decimal comma, and perhaps in groups of thousands. A lone mark is the decimal one."""
    plain = text if _PLAIN_NUMBER.fullmatch(text[:_LONGEST_VALUE]) else _ungrouped(text)
    if len(plain) < _LONGEST_VALUE and _PLAIN_NUMBER.fullmatch(plain):
        return float(plain.replace(",", "."))
    raise ValueError(f"'{text}' is not a number.")


def _ungrouped(text: str) -> str:
    plain = tidy(text).replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").lstrip("'")
    grouped = not _EITHER_WAY.fullmatch(plain) and _IN_THOUSANDS.fullmatch(plain)
    return plain.replace(grouped[1], "") if grouped else plain


def number_parser(columns: Iterable[Iterable[str]]) -> Callable[[str], float]:
    """`parse_number` for one table, whose other cells tell whether 1,234 is above a thousand or below two."""
    by_column = [set(map(_shows, column)) for column in columns]
    shown = set[str]().union(*by_column)
    # With no sign of either, numbers that all have three places are decimals.
    is_doubtful = shown & {"decimal ,", "decimal ."} or any({"whole", "either"} <= own for own in by_column)

    def parse(text: str) -> float:
        if isinstance(text, NumericCell):
            return float(text)
        if (either := _EITHER_WAY.fullmatch(text)) and f"decimal {either[1]}" not in shown:
            if f"thousands {either[1]}" in shown:
                return float(text.replace(either[1], ""))
            if is_doubtful:
                raise AmbiguousNumberError(
                    f"'{text}' could be thousands or decimals. Write {text.replace(either[1], '')} or {text}0."
                )
        return parse_number(text)

    return parse


def _shows(cell: str) -> str:
    """What a cell tells about how its table writes numbers."""
    if isinstance(cell, NumericCell):
        return "decimal ."
    if _EITHER_WAY.fullmatch(cell := cell[:_LONGEST_VALUE]):
        return "either"
    if _PLAIN_NUMBER.fullmatch(cell):
        return "decimal ," if "," in cell else "decimal ." if "." in cell else "whole"
    return f"thousands {grouped[1]}" if (grouped := _IN_THOUSANDS.fullmatch(cell)) else ""


def date_order_in(cells: Iterable[str]) -> DateOrder | None:
    """The order that some date among `cells` proves, as 31/01/2026 does."""
    dates = [found for cell in cells if (found := _year_last(tidy(cell)))]
    firsts, seconds, years = ({int(date[part]) for date in dates} for part in (1, 3, 4))
    # 26-03-14 and 26-03-20 have their year first.
    if len(years) > len(firsts) and max(years) <= 31 and max(seconds) <= 12:
        return None
    day_first, month_first = max(firsts, default=0) > 12, max(seconds, default=0) > 12
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def parse_time(text: str, order: DateOrder | None, end_of_day: bool = False) -> datetime:
    """A date with or without a time. With none, it is the start of the day, or its last second."""
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):
        raise ValueError(f"'{text}' is a spreadsheet's day number. Format the column as dates, and save it again.")
    plain, offset = _with_year_first(tidy(text)[:_LONGEST_VALUE], order), None
    if zoned := _OFFSET.fullmatch(plain):
        plain, offset = zoned[1], parse_zone(zoned[2])
    # dateutil fills in what is missing and guesses what is open, so it is asked twice, in different ways.
    is_settled = bool(re.search(r"\d{4}-\d\d?-\d|(19|20)\d{6}", plain))
    try:
        first = parser.parse(plain, default=datetime(2000, 1, 1), tzinfos=_no_zone_names)
        second = parser.parse(plain, default=datetime(2004, 3, 3, 1), dayfirst=not is_settled, tzinfos=_no_zone_names)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"'{text}' is not a date. {_DATE_ADVICE}") from error
    if first.date() != second.date() or not 1970 < first.year < 9999:
        raise ValueError(f"'{text}' needs a day, a month and a year that can be told apart. {_DATE_ADVICE}")
    if first != second and end_of_day:
        first += timedelta(days=1, seconds=-1)
    return first.replace(tzinfo=offset)


def _year_last(text: str) -> re.Match[str] | None:
    return None if _YEAR_FIRST.search(text) else _YEAR_LAST.search(text)


def _with_year_first(text: str, order: DateOrder | None) -> str:
    """With a date that is all numbers spelled as 2026-01-31."""
    if not (found := _year_last(text)):
        return _YEAR_FIRST.sub(r"\1-\3-\4", text, 1)
    first, second, year = int(found[1]), int(found[3]), int(found[4])
    if order is None and first != second:
        raise MissingOptionError(
            f"'{text}' could be day-month or month-day. Write it as 2026-01-31, or choose the date order.", "date_order"
        )
    day, month = (first, second) if order == "dmy" else (second, first)
    if month > 12 >= day:
        raise ValueError(f"'{text}' does not fit the date order {order}. {_DATE_ADVICE}")
    century = 0 if year > 99 else 2000 if year <= 70 else 1900
    return f"{text[: found.start()]}{century + year}-{month:02}-{day:02}{text[found.end() :]}"


def _no_zone_names(name: str | None, offset: int | None) -> tzinfo | None:
    if name or offset:
        raise ValueError("a time zone belongs in its own column")
    return None


def parse_zone(text: str) -> tzinfo:
    """A name such as Africa/Nairobi, or an offset such as UTC+3 or -05:30."""
    compact = text.replace(" ", "").replace("\N{MINUS SIGN}", "-").upper()
    if compact in ("Z", "UTC", "GMT"):
        return timezone(timedelta(0))
    if found := re.fullmatch(r"(?:UTC|GMT)?([+-]?)(\d\d?(?:[.,]\d+)?)(?::?([0-5]\d))?", compact):
        offset = timedelta(hours=float(found[2].replace(",", ".")), minutes=int(found[3] or 0))
        if offset <= timedelta(hours=14) and not offset % timedelta(minutes=15):  # 5.30 is no way to write 5:30
            return timezone(-offset if found[1] == "-" else offset)
    if name := _zone_names().get(text.strip().replace(" ", "_").casefold()):
        return zoneinfo.ZoneInfo(name)
    raise ValueError(f"'{text}' is not a time zone. Write a name such as Africa/Nairobi, or an offset such as UTC+3.")


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in zoneinfo.available_timezones()}


def parse_degrees(text: str, sides: str, limit: int) -> float:
    """Decimal degrees, or degrees, minutes and seconds. `sides` is `NS` or `EW`."""
    plain = tidy(text[:_LONGEST_VALUE].replace("º", "°")).replace("\N{MINUS SIGN}", "-").lstrip("'").upper()
    marks = r"[\s°:'\u2019\u2032\"\u201d\u2033]"
    found = re.fullmatch(rf"([{sides}+-]?)\s*({_DEGREES}(?:{marks}+{_DEGREES}){{0,2}}){marks}*([{sides}]?)", plain)
    if found and not (found[1] == "-" and found[3] == sides[0]):
        whole, *parts = (float(number.replace(",", ".")) for number in re.findall(_DEGREES, found[2]))
        size = whole + sum(part / 60**place for place, part in enumerate(parts, 1))
        if size <= limit and all(part < 60 for part in parts):
            return -size if found[1] in ("-", sides[1]) or found[3] == sides[1] else size
    raise ValueError(f"'{text}' is not a position. Write degrees from -{limit} to {limit} (WGS 84), such as -1.2921.")
