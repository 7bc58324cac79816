"""Source code as tokens, without what a copier changes first: comments, layout and the choice of names."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import Any

from lshdb.errors import needing_extra

_NAME, _LABEL = "\x02", "#!language "
# Optional in many languages, and placed by taste.
_LAYOUT = frozenset("{};")
_WORD_OR_SIGN = re.compile(r"\w+|\S")


class Code(str):
    """A text, and the name under which Pygments knows its language."""

    language: str

    @classmethod
    def of(cls, text: str, language: str) -> Code:
        code = cls(text)
        code.language = language
        return code

    def labelled(self) -> str:
        """As plain text, with a first line that names the language."""
        return f"{_LABEL}{self.language}\n{self}"

    @classmethod
    def from_labelled(cls, text: str, language: str | None) -> Code | None:
        """``language`` overrides the label. None if there is neither."""
        if text.startswith(_LABEL):
            label, _, text = text.removeprefix(_LABEL).partition("\n")
            language = language or label
        return cls.of(text, language) if language else None


@cache
def language_named(name: str) -> str | None:
    with needing_extra("code"):
        from pygments.lexers import find_lexer_class_by_name
        from pygments.util import ClassNotFound
    try:
        return str(find_lexer_class_by_name(name).aliases[0])
    except ClassNotFound:
        return None


def language_of_file(path: str) -> str | None:
    stem, extension = os.path.splitext(os.path.basename(path))
    # By the extension alone first, so that the answer is cached for a whole folder.
    return (extension and _language_of(f"file{extension.lower()}")) or _language_of(stem + extension)


@cache
def _language_of(name: str) -> str | None:
    with needing_extra("code"):
        from pygments.lexers import find_lexer_class_for_filename
    lexer = find_lexer_class_for_filename(name)
    return str(lexer.aliases[0]) if lexer and lexer.aliases else None


@cache
def _lexer(language: str) -> Any:
    with needing_extra("code"):
        from pygments.lexers import get_lexer_by_name
    return get_lexer_by_name(language)


def lex(code: Code) -> list[tuple[str, int, int]]:
    """Each token, with its start and end. All names are one token; a literal stays, as it carries meaning."""
    from pygments.token import Comment, Name, String

    # Lexers expect line feeds alone, and one at the end. No character moves.
    text = code.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ") + "\n"
    tokens: list[tuple[str, int, int]] = []
    in_string = False
    for start, kind, value in _lexer(code.language).get_tokens_unprocessed(text):
        end = start + len(value)
        # Any string in triple quotes that begins a line is called documentation. That is so only at a block's start.
        is_argument = value.endswith(('"""', "'''")) and tokens and tokens[-1][0] != ":"
        is_comment = kind in Comment and kind not in (Comment.Preproc, Comment.PreprocFile)
        if is_comment or (kind in String.Doc and not is_argument):
            in_string = False
        elif kind in String and in_string:  # lexers cut a string at its quotes and escapes
            tokens[-1] = (tokens[-1][0] + value, tokens[-1][1], end)
        elif in_string := kind in String:
            tokens.append((value, start, end))
        elif (
            kind in Name and kind not in (Name.Tag, Name.Decorator) and not (kind is Name.Builtin and text[end] == "(")
        ):
            tokens.append((_NAME, start, end))
        else:
            found = _WORD_OR_SIGN.finditer(text, start, end)
            tokens += [(word[0].lower(), *word.span()) for word in found if word[0] not in _LAYOUT]
    return [(token.replace("'", '"'), start, min(end, len(code))) for token, start, end in tokens]
