"""Rows of cells as people save them: the header may stand below a title, and rows may be empty or ragged."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lshdb.errors import BadRecordError
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.sources.fields import EXPORTED, Fields, Placed
from lshdb.sources.text import Input

ROWS_SEARCHED = 50


class Header(NamedTuple):
    """Better headers sort higher."""

    has_id: bool
    width: int
    earliness: int
    cells: Sequence[Any]

    @property
    def row(self) -> int:
        return -self.earliness


def find_header(rows: Iterable[Sequence[Any]], fields: Fields) -> Header | None:
    """The first row that names the text column, unless a later one also names the id column."""
    key, first = plain_name(fields.id or "id"), None
    rows = list(rows)
    # With every column as text no name is known, so the header is the first row of the table's usual width.
    widths = Counter(sum(not _is_empty(cell) for cell in cells) for cells in rows if not all(map(_is_empty, cells)))
    narrowest = widths.most_common(1)[0][0] if widths and fields.texts == (EVERY_FIELD,) else 0
    fullest = 0
    for at, cells in enumerate(rows):
        filled = sum(not _is_empty(cell) for cell in cells)
        names = {plain_name(cell) for cell in cells if isinstance(cell, str | int) and len(str(cell)) < 200}
        if (fields.texts == (EVERY_FIELD,) or fields.are_named_by(names)) and filled >= max(narrowest, 1):
            header = Header(key in names, len(cells), -at, cells)
            if header.has_id:
                return header
            # Under a row that is as full, it is data that happens to hold the word.
            first = first or (header if fullest < max(filled, 2) else None)
        fullest = max(fullest, filled)
    return first


def no_header(source: Input, rows: Sequence[Sequence[Any]]) -> BadRecordError:
    """Names the columns of the row that looks most like a header."""
    filled = [[cell for cell in cells if not _is_empty(cell)] for cells in rows]
    widest = max(filled, key=len)
    try:
        source.fields.match(widest, "column")
    except BadRecordError as error:
        return source.origin.error(filled.index(widest) + 1, error)
    return source.origin.error(1, "no row names the columns. Add a header row")


def column_names(header: Header) -> list[str]:
    """They are lower-cased, so that one table gives the same metadata however its header was typed."""
    names = list(map(_name_in, header.cells))
    while not names[-1]:
        names.pop()
    return [name or f"column {at}" for at, name in enumerate(names, 1)]


def _name_in(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).replace("\ufeff", "").split()).lower()


def records(
    source: Input, header: Header, rows: Iterable[tuple[int, Sequence[Any] | BadRecordError]]
) -> Iterator[Placed]:
    names = column_names(header)
    unnamed = [name for name, cell in zip(names, header.cells, strict=False) if not _name_in(cell)]
    try:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise BadRecordError(f'two columns are called "{repeated[0]}". Rename one')
        keys = source.fields.match(names, "column")
    except BadRecordError as error:
        raise source.origin.error(header.row + 1, error) from error
    width = len(names)
    texts = () if EVERY_FIELD in source.fields.texts else keys.texts
    needed = max(
        (names.index(getattr(name, "field", name)) + 1 for name in (keys.id, *texts) if name is not None), default=0
    )
    trimmed = [name for name in (keys.id, *(keys.texts if source.fields.item else ())) if name in names]
    if tuple(header.cells) == EXPORTED:  # lshdb wrote it, so any space is part of the id
        trimmed = []
    for number, cells in rows:
        if isinstance(cells, BadRecordError):
            yield number, cells
        elif all(map(_is_empty, cells)) or cells == header.cells or (width > 1 and _ends_a_code_block(cells)):
            continue
        elif len(cells) != width and (len(cells) < needed or not all(map(_is_empty, cells[width:]))):
            advice = "Quote a cell that holds the separator" if len(cells) > width else "Complete or delete the row"
            yield number, BadRecordError(f"the header has {width} columns, and this row {len(cells)}. {advice}")
        else:
            record = dict(zip(names, cells if len(cells) >= width else [*cells, *[""] * width], strict=False))
            for name in trimmed:
                if type(record[name]) is str:
                    record[name] = record[name].strip()
            for name in unnamed:
                if _is_empty(record[name]):
                    del record[name]
            yield number, record


def _is_empty(cell: Any) -> bool:
    return cell is None or (type(cell) is str and (not cell or cell.isspace()))


def _ends_a_code_block(cells: Sequence[Any]) -> bool:
    """As when a table was copied from a chat or from Markdown."""
    return len(cells) == 1 and str(cells[0]).strip() == "```"
