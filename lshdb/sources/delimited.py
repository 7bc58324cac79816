"""CSV and TSV. The separator is the one under which a row names the text column."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.sources import grids
from lshdb.sources.base import Placed
from lshdb.sources.text import Input, is_decoded

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def read_csv(source: Input, usual: str = ",") -> Iterator[Placed]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
    lines = source.lines(newline="")
    head = _head(lines)
    if not "".join(head).strip():
        return
    declared = _DECLARATION.fullmatch(head[0])
    # A line is a row here: a header holds no line break, and a stray quote in a title must not hide it.
    tries = {mark: [_cells(line, mark) for line in head] for mark in (declared[1] if declared else usual + _SEPARATORS)}
    found = [(header, mark) for mark, rows in tries.items() if (header := grids.find_header(rows, source.fields))]
    if not found:
        if not is_decoded("".join(head)):
            raise source.origin.error(1, source.misencoded())
        raise grids.no_header(source, max(tries.values(), key=lambda rows: sorted(map(len, rows))[len(rows) // 2]))
    header, mark = max(found, key=lambda option: (option[0].has_id, option[0].earliness, option[0].width))
    if not is_decoded(head[header.row]):
        raise source.origin.error(header.row + 1, source.misencoded())
    spaced = len(header.cells) > 1 and head[header.row].count(f"{mark} ") >= len(header.cells) - 1
    yield from grids.records(
        source,
        header,
        _rows(source, chain(head[header.row + 1 :], lines), mark, spaced, header.row + 1, len(header.cells)),
    )


def read_tsv(source: Input) -> Iterator[Placed]:
    return read_csv(source, usual="\t")


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in islice(lines, grids.ROWS_SEARCHED):
        head.append(line)
        if (size := size + len(line)) > 1 << 20:
            break
    return head


def _cells(line: str, mark: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line[: 1 << 20]], delimiter=mark, skipinitialspace=True))
    return []


def _rows(
    source: Input, lines: Iterable[str], mark: str, spaced: bool, before: int, width: int
) -> Iterator[tuple[int, Sequence[str] | BadRecordError]]:
    taken: list[str] = []  # the lines of the current row

    def feed() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    def unquoted() -> bool:
        """Tab-separated files mostly have no quoting. A stray quote then swallows lines that are each a whole row."""
        return mark == "\t" and width > 1 and all(line.count(mark) == width - 1 or line.isspace() for line in taken)

    reader, number = csv.reader(feed(), delimiter=mark, skipinitialspace=spaced, strict=True), before + 1
    while True:
        cells: list[str] | BadRecordError
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "limit" in str(error):
                problem = f"a cell is over the limit of {limits.DOCUMENT_BYTES >> 20} MiB, or a quote is never closed"
                raise source.origin.error(number, problem) from error
            cells = BadRecordError('a quote is never closed, or stands inside a quoted cell. Write one in a cell as ""')
            if len(taken) > 1 and not unquoted():  # other rows were swallowed, so there is no going on
                raise source.origin.error(number, cells) from error
        if (len(taken) > 1 or isinstance(cells, BadRecordError)) and unquoted():
            for at, line in enumerate(taken, number):
                yield at, line.rstrip("\r\n").split(mark) if is_decoded(line) else source.misencoded()
        else:
            yield number, cells if all(map(is_decoded, taken)) else source.misencoded()
        number += len(taken)
        taken.clear()
