"""Which encoding a file has. Nothing is guessed: a byte order mark decides, or the user, or the file's own label."""

import codecs
from contextlib import suppress

import webencodings

from lshdb.errors import BadRecordError, UsageError
from lshdb.spelling import option

UTF_8 = "utf-8-sig"  # Python's codec that drops a byte order mark
# Python refuses five bytes that browsers read as control characters.
_GAPS_IN_CP1252 = {0xDC00 + byte: byte for byte in b"\x81\x8d\x8f\x90\x9d"}


def checked(name: str | None) -> str | None:
    """Python's codec for the encoding that a user has named."""
    if not name:
        return None
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise UsageError(f'There is no encoding "{name}". Try utf-8, utf-16, cp1252, cp949 or shift_jis.') from None
    codec = codecs.lookup(name).name
    return UTF_8 if codec == "utf-8" else codec


def of_file(start: bytes, named: str | None) -> str | None:
    """The codec that the file's byte order mark calls for, or else the one that the user has named."""
    if named and named.startswith("utf-32"):  # its mark begins like that of UTF-16
        return named
    marked = webencodings.decode(start[:3], "ascii")[1].name
    return {"utf-8": UTF_8, "utf-16le": "utf-16", "utf-16be": "utf-16"}.get(marked, named)


def decode_labelled(data: bytes, label: str | None, known: str | None) -> str:
    """A web page or a part of a mail. Its own ``label`` counts unless the codec is ``known`` from ``of_file``."""
    codec = _as_browsers_read(known or label or UTF_8)
    if not known and codec != UTF_8 and not data.isascii() and _is_utf_8(data):
        raise BadRecordError(
            f"this declares the encoding {label}, but its bytes are UTF-8. "
            f"Correct the declaration, or give {option('encoding', 'utf-8')}"
        )
    try:
        if codec == "cp1252" and not known:
            return data.decode(codec, "surrogateescape").translate(_GAPS_IN_CP1252)
        return data.decode(codec)
    except (UnicodeError, LookupError):
        raise misencoded(codec) from None


def misencoded(codec: str) -> BadRecordError:
    name = "UTF-8" if codec == UTF_8 else codec
    return BadRecordError(
        f"this is not {name} text. Name the file's encoding with {option('encoding')}, such as cp1252 or utf-16"
    )


def _as_browsers_read(label: str) -> str:
    """On the web a label means a wider encoding than Python's of that name: iso-8859-1 has curly quotes, for one."""
    encoding = None if label.startswith("utf-16") else webencodings.lookup(label)
    if encoding and encoding.name != "replacement":
        label = "gb18030" if encoding.name == "gbk" else encoding.codec_info.name
    with suppress(UsageError):
        return checked(label) or UTF_8
    return UTF_8  # browsers pass over a label that they do not know


def _is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeError:
        return False
    return True
