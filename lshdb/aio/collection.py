"""``lshdb.Collection``, awaited."""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeAlias, TypeVar

from lshdb.aio.calls import Call
from lshdb.aio.runner import Runner, blocking
from lshdb.aio.streams import Stream
from lshdb.collection import Collection as Blocking
from lshdb.database import Database
from lshdb.errors import UsageError
from lshdb.results import Document
from lshdb.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")
Method: TypeAlias = Callable[Concatenate[Blocking, P], T]


def _awaited(method: Method[P, T]) -> Callable[Concatenate[Collection, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def awaited(self: Collection, /, *arguments: P.args, **options: P.kwargs) -> T:
        return (await self._call(method, arguments, options))[1]

    return awaited


def _streamed(method: Method[P, Iterator[T]]) -> Callable[Concatenate[Collection, P], Stream[T]]:
    @wraps(method)
    def streamed(self: Collection, /, *arguments: P.args, **options: P.kwargs) -> Stream[T]:
        return Stream(self._runner, lambda: self._call(method, arguments, options))

    return streamed


class Collection:
    """A named corpus, from ``await db.create(name)`` or ``db[name]``. It is looked up at its first use."""

    def __init__(self, runner: Runner, name: str) -> None:
        self._runner, self.name = runner, name
        self._last: Blocking | None = None  # the latest call's blocking collection, whose caches the next one shares

    def __repr__(self) -> str:
        return f"<lshdb.aio.Collection {self.name!r}>"

    def __getitem__(self, id: Any) -> Awaitable[Document]:
        """One document, or a ``NotFoundError``."""
        return _awaited(Blocking.__getitem__)(self, id)

    def __aiter__(self) -> Stream[Document]:
        """Every document, oldest first."""
        return self.documents()

    def __iter__(self, *_: object) -> NoReturn:
        raise TypeError('"for" and "in" cannot wait. Use "async for", or "await collection.get(ids)".')

    __contains__ = __iter__

    @property
    def settings(self) -> Awaitable[Settings]:
        """As they are stored now; a rebuild may change them."""
        return _awaited(lambda collection: collection.settings)(self)

    add = _awaited(Blocking.add)
    sync = _awaited(Blocking.sync)
    update = _awaited(Blocking.update)
    remove = _awaited(Blocking.remove)
    follow = _awaited(Blocking.follow)
    unfollow = _awaited(Blocking.unfollow)

    get = _awaited(Blocking.get)
    count = _awaited(Blocking.count)
    documents = _streamed(Blocking.documents)
    export = _awaited(Blocking.export)
    signatures = _streamed(Blocking.signatures)

    search = _awaited(Blocking.search)
    similar_to = _awaited(Blocking.similar_to)
    search_many = _awaited(Blocking.search_many)
    search_from = _streamed(Blocking.search_from)
    compare = _awaited(Blocking.compare)
    passages = _awaited(Blocking.passages)
    passages_from = _streamed(Blocking.passages_from)
    passages_report = _awaited(Blocking.passages_report)

    pairs = _streamed(Blocking.pairs)
    review = _awaited(Blocking.review)
    clusters = _streamed(Blocking.clusters)
    dedup = _streamed(Blocking.dedup)

    survey = _awaited(Blocking.survey)
    stats = _awaited(Blocking.stats)
    tune = _awaited(Blocking.tune)
    rebuild = _awaited(Blocking.rebuild)
    check = _awaited(Blocking.check)
    report = _awaited(Blocking.report)

    async def _call(
        self, method: Callable[..., T], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[Call, T]:
        call = await self._runner.new_call()
        arguments = tuple(self._for_a_thread(value, call) for value in arguments)
        options = {name: self._for_a_thread(value, call, name) for name, value in options.items()}

        def work() -> T:
            collection = self._last = Database(call)[self.name] if self._last is None else self._last._through(call)
            return method(collection, *arguments, **options)

        return call, await self._runner.run(call, work)

    def _for_a_thread(self, value: Any, call: Call, name: str = "") -> Any:
        if name == "against" and isinstance(value, Collection):
            if value._runner is not self._runner:
                raise UsageError("Both collections must come from one database object.")
            return value.name
        return blocking(value, call) if isinstance(value, AsyncIterable) else value
