"""Files whose records each take some whole lines, such as JSON Lines and CSV."""

import codecs
import io
from collections.abc import Callable, Iterator
from itertools import chain, compress, islice, pairwise
from typing import BinaryIO

import numpy as np

from lshdb.jobs.cleaning.stages.rewriting.edits import Edit
from lshdb.sketch.arrays.ragged import Array, Int64s, among, is_group_start
from lshdb.sources.text import Input

_BYTES_AT_A_TIME = 1 << 20
_CODE_UNITS = {"utf-16-le": "<u2", "utf-16-be": ">u2", "utf-32-le": "<u4", "utf-32-be": ">u4"}
_LF = 10
_CR = 13


def exact_codec(source: Input) -> str:
    """One that neither drops nor adds a byte order mark."""
    if source.encoding in ("utf-16", "utf-32"):
        start = source.stream.peek(4)  # type: ignore[attr-defined]
        return f"{source.encoding}-{'be' if start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else 'le'}"
    return source.encoding.removesuffix("-sig")


def without(stream: BinaryIO, codec: str, dropped: Int64s) -> Iterator[bytes]:
    """All but the ``dropped`` lines, which are counted from 0. A byte order mark stays, even if the first goes."""
    unit = np.dtype(_CODE_UNITS.get(codec, "u1"))  # In all other encodings a line break is one byte.
    mark = "\ufeff".encode(codec if codec in _CODE_UNITS else "utf-8")
    block = stream.read(_BYTES_AT_A_TIME)
    if block.startswith(mark):
        yield mark
        block = block[len(mark) :]
    line = 0  # that in which the last block ended
    last_unit = 0
    while block:
        units = np.frombuffer(block, unit, len(block) // unit.itemsize)
        starts = _line_starts(units, last_unit) * unit.itemsize
        # The block is cut into stretches at those starts. Neighbours that share their fate are copied as one.
        is_kept = ~among(line + np.arange(len(starts) + 1), dropped)
        changes = is_group_start(is_kept)
        bounds = np.append(np.append(0, starts)[changes], len(block)).tolist()
        kept = [memoryview(block)[start:end] for start, end in compress(pairwise(bounds), is_kept[changes])]
        yield b"".join(kept)
        line += len(starts)
        last_unit = units[-1] if len(units) else 0
        block = stream.read(_BYTES_AT_A_TIME)


def edited(stream: BinaryIO, codec: str, edits: Iterator[Edit], change: Callable[[str, Edit], str]) -> Iterator[bytes]:
    """``change`` is given the lines of each record that is edited and stays. A bad record stays as it is."""
    errors = "surrogatepass" if codec in _CODE_UNITS else "surrogateescape"
    text = io.TextIOWrapper(stream, codec, errors, newline="")
    text._CHUNK_SIZE = _BYTES_AT_A_TIME  # type: ignore[attr-defined]
    encode = codecs.getincrementalencoder(codec)(errors).encode
    waiting = []
    size = 0
    for piece in _edited_pieces(text, edits, change):
        waiting.append(piece)
        size += len(piece)
        if size >= _BYTES_AT_A_TIME:
            yield encode("".join(waiting))
            waiting = []
            size = 0
    yield encode("".join(waiting), final=True)


def _edited_pieces(text: io.TextIOWrapper, edits: Iterator[Edit], change: Callable[[str, Edit], str]) -> Iterator[str]:
    first_line = text.readline()
    if first_line.startswith("\ufeff"):
        yield "\ufeff"
    lines = chain([first_line.removeprefix("\ufeff")], text)
    next_line = 1
    for edit in edits:
        if not edit.lines:
            continue
        if edit.line > next_line:
            yield from islice(lines, edit.line - next_line)
        written = next(lines) if edit.lines == 1 else "".join(islice(lines, edit.lines))
        next_line = edit.line + edit.lines
        if not edit.is_dropped:
            yield change(written, edit)
    yield from lines


def _line_starts(units: Array, last_unit: int) -> Int64s:
    """A line ends with LF, CR or CR LF. ``last_unit`` came just before these."""
    starts = np.append(0, (units[:-1] <= _CR).nonzero()[0] + 1)[: len(units)]
    before = np.where(starts > 0, units[starts - 1], last_unit)
    found: Int64s = starts[(before == _LF) | ((before == _CR) & (units[starts] != _LF))]
    return found
