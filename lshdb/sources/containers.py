"""What the readers of documents that hold other files have in common: guards, and the reading of those files."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from zipfile import ZipFile, ZipInfo

from lshdb import limits
from lshdb.errors import BadRecordError, LshdbError
from lshdb.sources import encodings, kinds
from lshdb.sources.text import Input

# A document with under this many words beside its pictures is a scan with at most a stamp or a heading.
WORDS_IN_A_STAMP = 25
_BYTES_OF_A_SCAN = 100_000  # a logo has fewer
_DEEPEST = 8


@contextmanager
def damaged(source: Input, what: str) -> Iterator[None]:
    """These libraries raise errors of every type on a damaged file."""
    try:
        yield
    except (LshdbError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise source.origin.error(
            None, f"cannot be read as {what} ({reason}). Save it again, or leave it out"
        ) from error


def check_unpacked_size(source: Input, held_in_memory: Callable[[str], bool]) -> None:
    """From the zip directory, before anything is unpacked. Streamed parts may be 16 times as large."""
    parts = [
        part
        for part in ZipFile(source.stream).infolist()
        if not is_picture(part) or part.compress_size * 20 < part.file_size
    ]
    held = sum(part.file_size for part in parts if held_in_memory(part.filename))
    source.unpacked.append(max(held, sum(part.file_size for part in parts) // 16))
    if sum(source.unpacked) > limits.CONTAINER_BYTES:
        raise source.origin.error(
            None, f"unpacks to more than the limit of {limits.CONTAINER_BYTES >> 20} MiB. Split it into parts"
        )


def is_picture(part: ZipInfo) -> bool:
    return re.search("/media/|^Pictures/", part.filename) is not None


def read_part(source: Input, name: str, media_type: str, data: bytes, label: str | None = None) -> str:
    """The text of an attachment or an embedded file, whose encoding may have a ``label``.

    If it cannot be read, the whole document is refused: two documents might differ in nothing else.
    """
    reader = source.part_readers.get(kinds.of_part(name, media_type))
    if reader is None:
        raise unreadable_part(source, f'"{name or media_type}"')
    if source.depth >= _DEEPEST:
        raise source.origin.error(None, f"this holds files inside each other over {_DEEPEST} deep. Save them apart")
    inner = replace(
        source,
        stream=io.BytesIO(data),
        origin=source.origin._replace(name=f'{source.origin.name}, in "{name}"' if name else source.origin.name),
        known_encoding=encodings.of_file(data, source.known_encoding),
        label=label,
        depth=source.depth + 1,
    )
    return reader(inner)


def unreadable_part(source: Input, what: str) -> BadRecordError:
    return source.origin.error(
        None, f"this holds {what}, whose text lshdb cannot read. Save it as a PDF, or without that part"
    )


def finished(source: Input, text: str, picture_bytes: int) -> str:
    """The text without its empty lines; or an error, if the document's content can only lie in its pictures."""
    if picture_bytes >= _BYTES_OF_A_SCAN and word_count(text) < WORDS_IN_A_STAMP:
        raise source.origin.error(
            None, "this document has hardly any text beside its pictures. If they are scans, run OCR on them first"
        )
    if not text.strip() and not source.depth:
        raise source.origin.error(None, "this document has no text. If it holds scans, run OCR on it first")
    return "\n".join(line for line in text.splitlines() if line.strip())


def word_count(text: str) -> int:
    """Roughly, and only of the text's beginning. Two Han or kana characters make a word."""
    return len(re.findall(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+", text[:100_000]))
