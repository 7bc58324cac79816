"""Keeps passwords out of messages, wherever a URL or a connection string was given by mistake."""

import re

# USER:PASSWORD@, up to the last @ since a password may hold one, or a space; and libpq's password=.
_IN_URL = re.compile(
    r"(?<![\w+.%-])[\w+.-]+:/+[^\s:/]*:(?!PASSWORD@)(?P<password>\S{1,1000}|(?!\d+[/\s])[^@\n]{1,100})@"
)
_WITHOUT_SCHEME = re.compile(r"(?<![\w+.%:-])(?!urn:|mailto:)[\w.%-]+(?!:/):(?!PASSWORD@)(?P<password>\S{1,1000})@")
_AS_KEYWORD = re.compile(r"password\s*=\s*(?P<password>'(?:\\.|[^'\\])*'|[^\s&]+)", re.IGNORECASE)


def hide(message: str) -> str:
    for pattern in (_IN_URL, _WITHOUT_SCHEME, _AS_KEYWORD):
        message = pattern.sub(_masked, message)
    return message


def _masked(found: re.Match[str]) -> str:
    start, end = (at - found.start() for at in found.span("password"))
    return f"{found[0][:start]}***{found[0][end:]}"
