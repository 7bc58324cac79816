"""Excel workbooks."""

import datetime
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from lshdb.errors import needing_extra
from lshdb.sources.containers import check_unpacked_size, damaged
from lshdb.sources.fields import Placed
from lshdb.sources.tables import grids
from lshdb.sources.text import Input
from lshdb.spelling import option

# A control character is stored as _x000D_, and the underscore of a text that looks like that as _x005F_. For most
# cells openpyxl has undone the second already, so any other code that is left, as in tile_x2048_y0512, is text.
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")


def read_xlsx(source: Input) -> Iterator[Placed]:
    """The one sheet that has the text column."""
    with needing_extra("xlsx"):
        import openpyxl
    with damaged(source, "an xlsx workbook"):
        check_unpacked_size(source, lambda name: "worksheets/" not in name)
        book = openpyxl.load_workbook(source.stream, read_only=True, data_only=True)
        if not book.worksheets:
            raise source.origin.error(
                None, "this workbook has no sheet that lshdb can read. If it is Strict Open XML, save it as plain xlsx"
            )
        sheets = [sheet for sheet in book.worksheets if source.sheet in (None, sheet.title)]
        if not sheets:
            raise source.origin.error(None, f'no sheet "{source.sheet}" (found: {", ".join(book.sheetnames)})')
        heads = {sheet.title: list(islice(_rows(sheet), grids.ROWS_SEARCHED)) for sheet in sheets}
    found = {title: header for title, rows in heads.items() if (header := grids.find_header(rows, source.fields))}
    if len(found) > 1:
        raise source.origin.error(
            None, f"the sheets {', '.join(found)} all have a text column. Choose one with {option('sheet')}"
        )
    if not found and any(heads.values()):
        raise grids.no_header(source, next(filter(None, heads.values())))
    for title, header in found.items():
        with damaged(source, "an xlsx workbook"):
            yield from grids.records(source, header, islice(enumerate(_rows(book[title]), 1), header.row + 1, None))


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    width = 0
    for row in sheet.iter_rows(values_only=True):
        width = max(width, len(row))
        yield list(map(_value, row)) + [""] * (width - len(row))


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date()
    return "" if cell is None else cell
