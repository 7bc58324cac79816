"""Dates that are not written as ISO 8601, and yet have only one meaning. ``lshdb._iso_time`` does the same in SQL.

A date qualifies if it begins with its year, or names its month in English. ``02/03/2026`` does neither.
"""

import re

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = "([0-9]{1,2})(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_YEAR_FIRST = re.compile(r"([0-9]{4})(?:-|/|\. ?)([0-9]{1,2})(?:-|/|\. ?)([0-9]{1,2})\.?([^0-9].*|)", re.DOTALL)
_DAY_FIRST = re.compile(f"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -]([0-9]{{4}})(.*)", re.DOTALL)
_MONTH_FIRST = re.compile(f"{_WEEKDAY}{_MONTH} +{_DAY},? ([0-9]{{4}})(.*)", re.DOTALL)
# Mail may repeat the zone as a comment, as in "+0100 (CET)".
_TIME = re.compile(
    r"(?:t|,? |,? at )([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)(?: ?([ap]m))?"
    r"(?: ?(?:([-+][0-9]{2}(?::?[0-9]{2})?)(?: \([a-z]+\))?|(z|utc?|gmt|[ecmp][sd]t)))?"
)
# The North American zones that RFC 822 defines for mail and feeds. Its other names all mean UTC.
_ZONES = {
    "edt": "-04",
    "est": "-05",
    "cdt": "-05",
    "cst": "-06",
    "mdt": "-06",
    "mst": "-07",
    "pdt": "-07",
    "pst": "-08",
}
_LONGEST = 60


def as_iso(text: str) -> str | None:
    """None if the text has none of the forms. Whether there is such a day is not checked.

    >>> as_iso("2026/4/1"), as_iso("Mon, 2 Mar 2026 9:01 pm EST"), as_iso("02/03/2026")
    ('2026-04-01', '2026-03-02T21:01-05', None)
    """
    if len(text) > _LONGEST or not text.isascii():
        return None
    text = text.lower()
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, rest = found.groups()
    elif found := _DAY_FIRST.fullmatch(text):
        day, month, year, rest = found.groups()
    elif found := _MONTH_FIRST.fullmatch(text):
        month, day, year, rest = found.groups()
    else:
        return None
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    date = f"{year}-{number:02}-{int(day):02}"
    if not rest:
        return date
    if not (found := _TIME.fullmatch(rest)):
        return None
    hour, minutes, half_of_day, offset, zone = found.groups()
    hours = int(hour) % 12 + 12 * (half_of_day == "pm") if half_of_day else int(hour)
    return f"{date}T{hours:02}{minutes}{offset or _ZONES.get(zone, '')}"


def ranges_holding(operator: str, year: int, month: int) -> list[tuple[str, str]]:
    """Ranges of text that hold every date up to this month (``<=``), or from it on (``>=``), in any of the forms.

    They leave out nearly all ISO dates on the other side of that month, so an index on the text reads few rows.
    """
    if year // 100 != 20:  # the ranges below rest on how "20" sorts among the days of a month
        return [("", "~")]
    if operator == ">=":
        return [(f"{year}-{month:02}", "~"), ("", "200")]  # the second has the days from "1 Apr" to "20 Apr"
    return [
        ("", f"{year}-{month:02}~"),
        (f"{year}-1-", f"{year}-1."),  # January without its zero
        (f"{year}-13", f"{year}0"),  # the other months without their zero, and the year before "/" or "."
        ("20:", "~"),  # the days from "20th Apr" to "9 Apr", and the names of months and weekdays
    ]
