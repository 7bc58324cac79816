"""``lshdb.Collection``, awaited."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeAlias, TypeVar

from lshdb.aio.errands import Errand
from lshdb.aio.runner import Runner, blocking
from lshdb.aio.streams import Stream
from lshdb.collection import Collection as Blocking
from lshdb.database import Database
from lshdb.errors import UsageError
from lshdb.index.generations import Generation
from lshdb.index.write.singly import MOST_DOCUMENTS
from lshdb.jobs import adding, removing, updating  # noqa: F401  # or their first use would hold the loop
from lshdb.results import Document
from lshdb.settings import Settings
from lshdb.sketch.shingles import shingle_one

P = ParamSpec("P")
T = TypeVar("T")
Method: TypeAlias = Callable[Concatenate[Blocking, P], T]
_LIGHT_CHARACTERS = 20_000  # sketched in about a millisecond
_CHARACTERS_FOR_A_VALUE = 20
_warm: deque[Settings] = deque(maxlen=64)


def _warm_up(settings: Settings) -> None:
    """The first text loads the word rules, which would hold the loop."""
    for text in ("plain words", "größe") if settings.unit in ("word", "char") else ():
        shingle_one(text, settings.unit, settings.shingle_size, settings.rules)
        settings.fingerprints([text])
    _warm.append(settings)


def _is_short(*arguments: Any, **options: Any) -> bool:
    """Whether all of it is plain data in memory, and little. It looks no further than it must."""
    waiting, room = [*arguments, *options.values()], _LIGHT_CHARACTERS
    while waiting and room > 0:
        value, room = waiting.pop(), room - _CHARACTERS_FOR_A_VALUE
        if isinstance(value, str | bytes):
            room -= len(value)
        elif isinstance(value, list | tuple | set | frozenset | dict) and len(value) < room:
            waiting += value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__iter__") or hasattr(value, "__aiter__") or hasattr(value, "entries"):
            return False
    return room > 0


def _are_few(documents: Any = None, ids: Any = None, kept: Any = None, where: Any = None, **options: Any) -> bool:
    given = ids if documents is None else documents
    count = len(given) if isinstance(given, list | tuple | set | dict) else 1 if isinstance(given, str | int) else 0
    return 0 < count <= MOST_DOCUMENTS and kept is None and _is_short(given, **options)


def _awaited(
    method: Method[P, T], is_light: Callable[..., bool] | None = None
) -> Callable[Concatenate[Collection, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Collection, /, *arguments: P.args, **options: P.kwargs) -> T:
        return (await self._call(method, arguments, options, is_light))[1]

    return call


def _streamed(method: Method[P, Iterator[T]]) -> Callable[Concatenate[Collection, P], Stream[T]]:
    @wraps(method)
    def call(self: Collection, /, *arguments: P.args, **options: P.kwargs) -> Stream[T]:
        return Stream(self._runner, lambda: self._call(method, arguments, options))

    return call


class Collection:
    """A named corpus, from ``await db.create(name)`` or ``db[name]``. It is looked up at its first use."""

    def __init__(self, runner: Runner, name: str) -> None:
        self._runner, self.name, self._opening = runner, name, asyncio.Lock()
        self._generation: Generation | None = None  # the one last seen

    def __repr__(self) -> str:
        return f"<lshdb.aio.Collection {self.name!r}>"

    def __getitem__(self, id: Any) -> Awaitable[Document]:
        """One document, or a ``NotFoundError``."""
        return _awaited(Blocking.__getitem__, _is_short)(self, id)

    def __aiter__(self) -> Stream[Document]:
        """Every document, oldest first."""
        return self.documents()

    def __iter__(self, *_: object) -> NoReturn:
        raise TypeError('"for" and "in" cannot wait. Use "async for", or "await collection.get(ids)".')

    __contains__ = __iter__

    @property
    def settings(self) -> Awaitable[Settings]:
        """As they are stored now; a rebuild may change them."""
        return _awaited(lambda collection: collection.settings, _is_short)(self)

    add = _awaited(Blocking.add, _are_few)
    sync = _awaited(Blocking.sync)
    update = _awaited(Blocking.update, _is_short)
    remove = _awaited(Blocking.remove, _are_few)
    follow = _awaited(Blocking.follow)
    unfollow = _awaited(Blocking.unfollow)

    get = _awaited(Blocking.get, _are_few)
    count = _awaited(Blocking.count, lambda where=None: not where)
    documents = _streamed(Blocking.documents)
    export = _awaited(Blocking.export)
    signatures = _streamed(Blocking.signatures)

    search = _awaited(Blocking.search, _is_short)
    similar_to = _awaited(Blocking.similar_to, _is_short)
    search_many = _awaited(Blocking.search_many)
    search_from = _streamed(Blocking.search_from)
    compare = _awaited(Blocking.compare)
    passages = _awaited(Blocking.passages)
    passages_from = _streamed(Blocking.passages_from)
    passages_report = _awaited(Blocking.passages_report)

    pairs = _streamed(Blocking.pairs)
    clusters = _streamed(Blocking.clusters)
    dedup = _streamed(Blocking.dedup)

    survey = _awaited(Blocking.survey)
    stats = _awaited(Blocking.stats)
    tune = _awaited(Blocking.tune)
    rebuild = _awaited(Blocking.rebuild)
    check = _awaited(Blocking.check)
    report = _awaited(Blocking.report)

    async def _call(
        self,
        method: Callable[..., T],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
        is_light: Callable[..., bool] | None = None,
    ) -> tuple[Errand, T]:
        errand = await self._runner.errand()
        generation = self._generation or await self._open(errand)
        # Cutting source code into tokens is slow.
        on_loop = is_light is not None and generation.settings.unit != "code" and is_light(*arguments, **options)
        if not on_loop:
            arguments = tuple(self._for_a_thread(value, errand) for value in arguments)
            options = {name: self._for_a_thread(value, errand, name) for name, value in options.items()}

        def work() -> T:
            collection = Blocking(errand, generation)
            try:
                return method(collection, *arguments, **options)
            finally:
                self._generation = collection._snapshots.generation

        return errand, await self._runner.run(errand, work, on_loop)

    def _for_a_thread(self, value: Any, errand: Errand, name: str = "") -> Any:
        if name == "against" and isinstance(value, Collection):
            if value._runner is not self._runner:
                raise UsageError("Both collections must come from one database object.")
            return value.name
        return blocking(value, errand) if isinstance(value, AsyncIterable) else value

    async def _open(self, errand: Errand) -> Generation:
        def look_up() -> Generation:
            generation = Database(errand)[self.name]._snapshots.generation
            if generation.settings not in _warm:
                errand.aside(_warm_up, generation.settings)
            return generation

        async with self._opening:
            self._generation = self._generation or await self._runner.run(errand, look_up, is_light=True)
        return self._generation
