"""Text made safe for a terminal, and tables drawn on one."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TextIO

# Controls, the marks that reorder text, and surrogates, which cannot be printed at all.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ROWS_A_TABLE = 500


def harmless(text: str) -> str:
    """Line feeds and tabs stay. The escapes are JSON's, so that JSON is still JSON."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def similarity_text(similarity: float, digits: int = 4) -> str:
    """Only a similarity that is 1 is shown as 1."""
    return f"{similarity if similarity == 1 else min(similarity, 1 - 0.1**digits):.{digits}f}"


def console(stream: TextIO) -> Any:
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 10_000)


def draw_table(stream: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A long list comes as several tables, so that the first appears at once."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    from lshdb.output.cells import to_text

    rows, screen, first = iter(rows), console(stream), True
    while (page := list(islice(rows, _ROWS_A_TABLE))) or first:
        table, first = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), False
        for at, name in enumerate(columns):
            numeric = any(type(row[at]) in (int, float) for row in page)
            justify = "right" if numeric and not any(isinstance(row[at], str) for row in page) else "left"
            table.add_column(Text(harmless(name)), justify=justify, overflow="fold", no_wrap=justify == "right")  # type: ignore[arg-type]
        for row in page:
            table.add_row(*(Text(f"{cell:.4f}" if type(cell) is float else harmless(to_text(cell))) for cell in row))
        with screen.capture() as drawn:
            screen.print(table)
        stream.write("".join(f"{line.rstrip()}\n" for line in drawn.get().splitlines()))


def draw_marked(stream: TextIO, title: str, pieces: Iterable[tuple[str, bool]]) -> None:
    """Marked text is highlighted; without colours, it stands between ⟦ and ⟧."""
    from rich.text import Text

    screen, text = console(stream), Text()
    coloured = screen.color_system and not screen.no_color
    for piece, marked in pieces:
        text.append(harmless(f"⟦{piece}⟧" if marked and not coloured else piece), "black on yellow" if marked else "")
    screen.print(Text(f"\n{harmless(title)}", "bold underline"))
    screen.print(text, soft_wrap=True)
