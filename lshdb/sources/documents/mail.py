"""Mail: the subject, the body as a mail program shows it, and the text of what is attached."""

import quopri
import re
from base64 import b64decode
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import Any

from lshdb import limits
from lshdb.sources.containers import damaged, finished, read_part, unreadable_part
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.text import Input
from lshdb.spelling import option

# Parts that hold no text for a reader: signatures, and what a saved web page needs to be drawn.
_WITHOUT_TEXT = re.compile(
    r"(application/(x-)?(pgp-(signature|keys)|pkcs7-signature|applefile|font.*)|(text|application)/(css|javascript)"
    r"|font/.*)"
)
_MEDIA = ("image", "audio", "video")
_MEDIA_NAME = re.compile(r".*\.(png|jpe?g|gif|bmp|webp|heic|tiff?|mp[34]|wav|mov)", re.IGNORECASE)


def read_mail(source: Input) -> str:
    with damaged(source, "a mail"):
        data = read_binary(source, limits.CONTAINER_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
        message = message_from_bytes(data, policy=policy.default)
        if not message.keys():
            problem = f"this does not begin with a mail's headers. For plain text give {option('input_format', 'text')}"
            raise source.origin.error(None, problem)
        reader = _Mail(source)
        text = reader.message(message)
    return finished(source, text, reader.picture_bytes)


class _Mail:
    def __init__(self, source: Input) -> None:
        self._source = source
        self.picture_bytes = 0

    def message(self, message: EmailMessage) -> str:
        return f"{message.get('Subject', '')}\n{self._text(message)}"

    def _text(self, part: Any) -> str:
        media_type, name = part.get_content_type(), part.get_filename() or ""
        if media_type in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
            raise unreadable_part(self._source, "an encrypted or sealed body")
        if media_type == "message/rfc822" and _transfer_encoding(part) == "base64":
            # The standard forbids this, so the parser has taken the code for a mail without headers.
            return read_part(self._source, name, media_type, b64decode(part.get_payload(0).get_payload()))
        if part.is_multipart():
            return self._parts(media_type, part.get_payload())
        data = _content(part)
        if media_type.startswith("multipart/"):
            raise ValueError("the boundary between its parts is missing")
        if part.get_content_maintype() in _MEDIA or _MEDIA_NAME.fullmatch(name):
            self.picture_bytes += len(data)
            return ""
        if _WITHOUT_TEXT.fullmatch(media_type) or not data.strip():
            return ""
        # Mail programs write us-ascii, the default, over whatever they were given.
        label = part.get_content_charset()
        return read_part(self._source, name, media_type, data, None if label == "us-ascii" else label)

    def _parts(self, media_type: str, parts: list[Any]) -> str:
        if media_type == "multipart/alternative":
            # They say the same, and the last is the one that is shown. An invitation ends with one for the calendar.
            by_preference = sorted(parts, key=lambda part: part.get_content_type() != "text/calendar")
            return next((text for text in map(self._text, reversed(by_preference)) if text.strip()), "")
        if media_type == "message/delivery-status":
            return "\n".join(f"{name}: {value}" for part in parts for name, value in part.items())
        return "\n".join(map(self.message if media_type.startswith("message/") else self._text, parts))


def _transfer_encoding(part: Any) -> str:
    return str(part.get("Content-Transfer-Encoding", "")).strip().lower()


def _content(part: Any) -> bytes:
    if _transfer_encoding(part) != "quoted-printable":
        return part.get_payload(decode=True) or b""
    # RFC 2045 lets a mail server pad the lines, which would keep the library from joining a word that "=" has broken.
    del part["Content-Transfer-Encoding"]
    return quopri.decodestring(b"\n".join(line.rstrip() for line in part.get_payload(decode=True).splitlines()))
