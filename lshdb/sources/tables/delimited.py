"""CSV and TSV. The separator is the one under which a row names the text column."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.formats import unguarded
from lshdb.sources.fields import Placed
from lshdb.sources.tables import csv_parser, grids
from lshdb.sources.text import FirstLine, Input, is_decoded

_SEPARATORS = ",;\t|"
_LINES_IN_A_HEADER = 20
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class Dialect(NamedTuple):
    header: grids.Header
    header_lines: int
    mark: str  # the separator
    is_spaced: bool  # whether a space follows each


def read_csv(source: Input, usual: str = ",") -> Iterator[Placed]:
    lines = source.lines(newline="")
    head: list[str] = []
    dialect = _find_dialect(source, lines, head, usual)
    if dialect:
        header, header_lines, mark, is_spaced = dialect
        below = header.row + header_lines
        yield from grids.records(
            source, header, _rows(source, chain(head[below:], lines), mark, is_spaced, header, below + 1)
        )


def dialect_of(source: Input, usual: str) -> Dialect | None:
    """None for a file of nothing but white space."""
    return _find_dialect(source, source.lines(newline=""), [], usual)


def _find_dialect(source: Input, lines: Iterator[str], head: list[str], usual: str) -> Dialect | None:
    """The lines that it reads are left in ``head``."""
    arrived = source.lines_arrived()
    tries: dict[str, list[list[str]]] = {}
    found: list[tuple[grids.Header, str]] = []
    # The header is the best of the first rows; but a pipe that has sent one is not waited for.
    for wanted in range(min(max(arrived, 1), grids.ROWS_SEARCHED), grids.ROWS_SEARCHED + 1):
        if found or not _read_more(lines, head, wanted):
            break
        declared = _DECLARATION.fullmatch(head[0])
        # Each line is tried as the start of a row, since a stray quote in a title must not hide the header.
        marks = declared[1] if declared else usual + _SEPARATORS
        tries = {mark: [_first_row(head[at:], mark)[0] for at in range(len(head))] for mark in marks}
        found = [(header, mark) for mark, rows in tries.items() if (header := grids.find_header(rows, source.fields))]
    if not "".join(head).strip():
        return None
    if not found:
        if not is_decoded("".join(head)):
            raise source.origin.error(1, source.misencoded())
        raise grids.no_header(source, max(tries.values(), key=lambda rows: sorted(map(len, rows))[len(rows) // 2]))
    header, mark = max(found, key=lambda option: (option[0].has_id, option[0].earliness, option[0].width))
    below = header.row + _first_row(head[header.row :], mark)[1]
    if not is_decoded("".join(head[header.row : below])):
        raise source.origin.error(header.row + 1, source.misencoded())
    spaced = len(header.cells) > 1 and head[header.row].count(f"{mark} ") >= len(header.cells) - 1
    return Dialect(header, below - header.row, mark, spaced)


def read_tsv(source: Input) -> Iterator[Placed]:
    return read_csv(source, usual="\t")


def _read_more(lines: Iterator[str], head: list[str], wanted: int) -> bool:
    """Bring ``head`` up to that many lines or a megabyte, and return whether it grew."""
    before = len(head)
    while len(head) < wanted and sum(map(len, head)) <= 1 << 20 and (line := next(lines, "")):
        head.append(line)
    return len(head) > before


def _first_row(lines: list[str], mark: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes. A quote that is not closed within a few is taken for a stray one."""
    for most, strict in [(_LINES_IN_A_HEADER, True), (1, False)]:
        rows = csv_parser.reader(
            (line[: 1 << 20] for line in lines[:most]), delimiter=mark, skipinitialspace=True, strict=strict
        )
        with suppress(csv_parser.Error):
            return next(rows), rows.line_num
    return [], 1


def _rows(
    source: Input, lines: Iterable[str], mark: str, spaced: bool, header: grids.Header, number: int
) -> Iterator[tuple[int, Sequence[str] | BadRecordError]]:
    width, named = len(header.cells), max(at for at, cell in enumerate(header.cells, 1) if cell.strip())
    taken: list[str] = []  # the lines of the current row

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    def unquoted() -> bool:
        """Tab-separated files mostly have no quoting. A stray quote then swallows lines that are each a whole row."""
        return mark == "\t" and width > 1 and all(line.count(mark) == width - 1 or line.isspace() for line in taken)

    reader = csv_parser.reader(feed(), delimiter=mark, skipinitialspace=spaced, strict=True)
    while True:
        cells: list[str] | BadRecordError
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv_parser.Error as error:
            if "limit" in str(error):
                problem = f"a cell is over the limit of {limits.DOCUMENT_BYTES >> 20} MiB, or a quote is never closed"
                raise source.origin.error(number, problem) from error
            cells = BadRecordError('a quote is never closed, or stands inside a quoted cell. Write one in a cell as ""')
            if len(taken) > 1 and not unquoted():  # other rows were swallowed, so there is no going on
                raise source.origin.error(number, cells) from error
        if (len(taken) > 1 or isinstance(cells, BadRecordError)) and unquoted():
            for at, line in enumerate(taken, number):
                yield at, line.rstrip("\r\n").split(mark) if is_decoded(line) else source.misencoded()
        elif not all(map(is_decoded, taken)):
            yield number, source.misencoded()
        elif isinstance(cells, BadRecordError):
            yield number, cells
        elif len(cells) < named and taken[-1][-1] not in "\r\n" and "".join(cells).strip():
            raise source.origin.error(
                number,
                f"the file ends in the middle of a row, after {len(cells)} of {named} cells, so it may be cut off. "
                "Get the whole file; or if it is whole, end it with a line break",
            )
        else:
            source.note_ending(number, taken[-1])
            if len(taken) > 1:
                number = FirstLine(number)
                number.count = len(taken)
            yield number, list(map(unguarded, cells)) if any("'" in line for line in taken) else cells
        number += len(taken)
        taken.clear()
