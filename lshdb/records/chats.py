"""Texts that are joined from parts: a record's several fields, or the turns of a chat.

A record is read before anyone knows which of its turns will count, since that is a setting of the collection. So a
joined text remembers its parts, and ``counted`` leaves the unwanted turns out afterwards. ``clean --against`` uses the
parts too: it reads every turn of a row, and looks for each field of a benchmark's record alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.settings import ROLE_SYNONYMS, Settings
from lshdb.spelling import option

_SYSTEM = "system"
# The keys under which data sets name a turn's role. LangChain uses "type", which others use for the kind of content.
_ROLE_KEYS = ("role", "from", "speaker", "author")
# A system turn is left out, so it must be named beyond doubt. In a forum's thread, "Developer" may be an author.
_MARKS_OF_THE_SYSTEM = {("role", "system"), ("role", "developer"), ("from", "system"), ("type", "system")}
_ROLES_AS_TYPES = ("system", "human", "ai")
_FIRST_RULES_WITHOUT_THE_SYSTEM = 3


class Turn(str):
    """What one speaker said."""

    role: str

    @classmethod
    def of(cls, text: str, role: str | None) -> str:
        """With no role it is the plain text."""
        if role is None:
            return text
        turn = cls(text)
        turn.role = role
        return turn


class Joined(str):
    """Parts, a line each. A part is a plain text, a ``Turn``, or another ``Joined``."""

    parts: list[str]

    @classmethod
    def of(cls, parts: Iterable[str]) -> Joined:
        filled = [part for part in parts if part]
        joined = cls("\n".join(filled))
        joined.parts = filled
        return joined


def join_list(elements: Iterable[str]) -> str:
    """The elements of a list are parts only if they are a chat's turns."""
    joined = Joined.of(elements)
    return joined if any(_turns(joined)) else str(joined)


def role_of(message: Any) -> str | None:
    """The role that a message names, in its usual spelling."""
    if not isinstance(message, Mapping):
        return None
    fields = {str(key).lower(): value for key, value in message.items()}
    names = [(key, fields.get(key)) for key in _ROLE_KEYS]
    if isinstance(fields.get("type"), str) and fields["type"] in _ROLES_AS_TYPES:
        names.append(("type", fields["type"]))
    for key, name in names:
        if isinstance(name, Mapping):  # as in {"author": {"role": "system"}}
            key, name = "role", name.get("role")
        if isinstance(name, str) and (spelled := name.strip().lower()):
            role = ROLE_SYNONYMS.get(spelled, spelled)
            return None if role == _SYSTEM and (key, spelled) not in _MARKS_OF_THE_SYSTEM else role
    return None


def counted(content: Any, settings: Settings) -> Any:
    """The content less the turns that do not count. Anything but a chat comes back as it is."""
    if type(content) is not Joined:
        return content
    roles = dict.fromkeys(turn.role for turn in _turns(content))
    if settings.role:
        left_out = roles.keys() - set(settings.role)
        if roles and len(left_out) == len(roles):
            raise BadRecordError(
                f'no turn of this chat has the role "{settings.role[0]}" (found: {", ".join(roles)}). '
                f"Check {option('role')}"
            )
    elif settings.word_rules >= _FIRST_RULES_WITHOUT_THE_SYSTEM:
        left_out = roles.keys() & {_SYSTEM}
    else:
        left_out = set()
    if not left_out:
        return content
    shorter = Joined("\n".join(leaf for leaf in _leaves(content) if getattr(leaf, "role", None) not in left_out))
    shorter.parts = content.parts
    return shorter


def whole(text: str) -> str:
    """With the turns that ``counted`` has left out."""
    return "\n".join(_leaves(text)) if type(text) is Joined else text


def parts_alone(text: str) -> Iterator[str]:
    """Each field, and each turn but the system's."""
    for leaf in _leaves(text):
        if getattr(leaf, "role", None) != _SYSTEM:
            yield leaf


def _leaves(text: str) -> Iterator[str]:
    if type(text) is Joined:
        for part in text.parts:
            yield from _leaves(part)
    else:
        yield text


def _turns(text: str) -> Iterator[Turn]:
    return (leaf for leaf in _leaves(text) if isinstance(leaf, Turn))
