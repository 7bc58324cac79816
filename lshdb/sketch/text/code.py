"""Source code as tokens, without what a copier changes first: comments, layout and, unless they count, the names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

Token = tuple[str, int, int]  # with its start and end in the text

ANY_NAME = "\x02"
_LABEL = "#!language "
# Optional in many languages, and placed by taste.
_LAYOUT = frozenset("{};")
_WORD_OR_SIGN = re.compile(r"\w+|\S")
# Extensions that several languages share, where Pygments does not choose the one that is commonest in coursework.
_COMMONEST = {
    ".b": "brainfuck",
    ".cl": "common-lisp",
    ".fs": "fsharp",
    ".h": "cpp",
    ".inc": "php",
    ".m": "matlab",
    ".pl": "perl",
    ".pm": "perl",
    ".pro": "prolog",
    ".r": "splus",
    ".sc": "scala",
    ".sql": "sql",
    ".t": "perl",
}


class Code(str):
    """A text, and the name under which Pygments knows its language."""

    language: str
    path: str | None  # of the file whose name told the language

    @classmethod
    def of(cls, text: str, language: str, path: str | None = None) -> Code:
        code = cls(text)
        code.language = language
        code.path = path
        return code

    @classmethod
    def of_file(cls, text: str, path: str) -> Code | None:
        """In the language that the text's label names, or else the file's name. None if neither does."""
        if text.startswith(_LABEL):
            language = language_named(text.partition("\n")[0].removeprefix(_LABEL))
            return cls.of(text, language) if language else None
        language = _COMMONEST.get(os.path.splitext(path)[1].lower()) or _pygments_choice(path)
        return cls.of(text, language, path) if language else None

    def labelled(self) -> str:
        return labelled(self, self.language)

    @classmethod
    def from_labelled(cls, text: str, language: str | None) -> Code | None:
        """``language`` overrides the label. None if there is neither."""
        if text.startswith(_LABEL):
            label, _, text = text.removeprefix(_LABEL).partition("\n")
            language = language or label
        return cls.of(text, language) if language else None


def labelled(text: str, language: str) -> str:
    """With a first line that names the language, for code that is stored where no file name tells it."""
    return f"{_LABEL}{language}\n{text}"


@cache
def language_named(name: str) -> str | None:
    from pygments.lexers import find_lexer_class_by_name
    from pygments.util import ClassNotFound

    try:
        return str(find_lexer_class_by_name(name).aliases[0])
    except ClassNotFound:
        return None


def _pygments_choice(path: str) -> str | None:
    stem, extension = os.path.splitext(os.path.basename(path))
    # By the extension alone first, so that the answer is cached for a whole folder.
    return (extension and _language_of(f"file{extension.lower()}")) or _language_of(stem + extension)


@cache
def _language_of(name: str) -> str | None:
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(name)
    return str(lexer.aliases[0]) if lexer and lexer.aliases else None


@cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)


def lex(code: Code, rules: Mapping[str, Any]) -> list[Token]:
    """The tokens under these word rules. A literal stays as it is, since it carries meaning."""
    names_count = "names" in rules
    reads_macros = "macros" in rules
    language = code.language
    if code.path and "commonest_language" not in rules:
        language = _pygments_choice(code.path) or language
    text = _for_a_lexer(code)
    tokens: list[Token] = []
    in_string = False
    for start, kind, value in _lexer(language).get_tokens_unprocessed(text):
        end = start + len(value)
        role = _role_of(kind)
        if role == "documentation":
            # Any string in triple quotes that begins a line is called so. It is that only at the start of a block.
            is_argument = value.endswith(('"""', "'''")) and tokens and tokens[-1][0] != ":"
            role = "string" if is_argument else "comment"
        was_in_string = in_string
        in_string = role == "string"
        if in_string and was_in_string:  # Lexers cut a string at its quotes and escapes.
            tokens[-1] = (tokens[-1][0] + value, tokens[-1][1], end)
        elif in_string:
            tokens.append((value, start, end))
        elif role == "name" or (role == "built-in" and text[end] != "("):
            tokens.append((value if names_count else ANY_NAME, start, end))
        elif role == "directive" and reads_macros:
            tokens += _directive(text, start, end, tokens[-1][0] if tokens else "", names_count)
        elif role != "comment" and not value.isspace():
            found = _WORD_OR_SIGN.finditer(text, start, end)
            tokens += [(word[0].lower(), *word.span()) for word in found if word[0] not in _LAYOUT]
    return [(token.replace("'", '"'), start, min(end, len(code))) for token, start, end in tokens]


@cache
def _role_of(kind: Any) -> str:
    """What one of Pygments's many types of token is to ``lex``."""
    from pygments.token import Comment, Name, String

    if kind in Comment:
        return {Comment.Preproc: "directive", Comment.PreprocFile: "other"}.get(kind, "comment")
    if kind in String:
        return "documentation" if kind in String.Doc else "string"
    if kind in Name and kind not in (Name.Tag, Name.Decorator):
        return "built-in" if kind is Name.Builtin else "name"
    return "other"


def _for_a_lexer(code: str) -> str:
    """Lexers expect no label, line feeds alone, and one at the end. No character moves."""
    text = code.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ") + "\n"
    if text.startswith(_LABEL):
        label_end = text.index("\n")
        return " " * label_end + text[label_end:]
    return text


def _directive(text: str, start: int, end: int, previous: str, names_count: bool) -> Iterator[Token]:
    """Lexers leave a preprocessor's line uncut. Every word of it is a name, except for the one after the #."""
    for found in _WORD_OR_SIGN.finditer(text, start, end):
        word = found[0]
        if word.isidentifier() and previous != "#":
            yield (word if names_count else ANY_NAME, *found.span())
        elif word not in _LAYOUT and word != "\\":  # a backslash only continues the line
            yield (word.lower(), *found.span())
        previous = word
