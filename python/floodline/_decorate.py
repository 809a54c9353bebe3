"""Wraps a function of any kind so that each call is timed over its whole run."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, Protocol

from . import _dynamo

if TYPE_CHECKING:
    from ._native import scope

    Function = Callable[..., Any]
    Begin = Callable[[int], "Run"]

# As in src/python/holder.h.
BY_CALL, BY_BLOCK, BY_HAND, BY_COROUTINE, BY_GENERATOR, BY_OPERATION = range(6)


class Run(Protocol):
    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def end(self, error: BaseException | None, /) -> None: ...


def _plain(function: Function, begin: Begin) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        if _dynamo.compiling():
            return function(*args, **kwargs)
        run = begin(BY_CALL)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            run.end(error)
            raise
        run.end(None)
        return result

    return timed


def _coroutine(function: Function, begin: Begin) -> Function:
    async def timed(*args: Any, **kwargs: Any) -> Any:
        run = begin(BY_COROUTINE)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            run.end(error)
            raise
        run.end(None)
        return result

    return timed


# The next two pass values through a list, because a variable would keep a batch alive while the
# next is being made.


def _generator(function: Function, begin: Begin) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        del args, kwargs
        if _dynamo.compiling():
            return (yield from inner)
        step, passing = inner.send, [None]
        run = begin(BY_GENERATOR)
        try:
            while True:
                try:
                    passing.append(step(passing.pop()))
                except StopIteration as stop:
                    run.end(None)
                    return stop.value
                run.suspend()
                try:
                    step = inner.send
                    passing.append((yield passing.pop()))
                except BaseException as thrown:
                    step = inner.throw
                    passing.append(thrown)  # type: ignore[arg-type]
                run.resume()
        except BaseException as error:
            run.end(error)
            raise

    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return types.coroutine(timed) if flags & inspect.CO_ITERABLE_COROUTINE else timed


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hides a generator from the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=hooks.finalizer and (lambda _: None))
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Function, begin: Begin) -> Function:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        del args, kwargs
        passing = [_first_step(inner)]
        run = begin(BY_COROUTINE)
        try:
            while True:
                try:
                    passing.append(await passing.pop())
                except StopAsyncIteration:
                    run.end(None)
                    return
                run.suspend()
                try:
                    passing.append(inner.asend((yield passing.pop())))
                except BaseException as thrown:
                    passing.append(inner.athrow(thrown))
                run.resume()
        except BaseException as error:
            run.end(error)
            raise

    return timed


_KINDS: list[tuple[Callable[[object], bool], Callable[[Function, Begin], Function]]] = [
    (inspect.iscoroutinefunction, _coroutine),
    (inspect.isgeneratorfunction, _generator),
    (inspect.isasyncgenfunction, _async_generator),
]


def decorate(
    function: Any, begin: Begin, plain: Callable[[Function, Begin], Function] = _plain
) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__, begin, plain))
    if not callable(function):
        raise TypeError(f"only something callable can be decorated, not {type(function)!r}")
    bodies = (function, type(function).__call__)
    wrap = next((wrap for is_kind, wrap in _KINDS if any(map(is_kind, bodies))), plain)
    copied = functools.WRAPPER_UPDATES if inspect.isroutine(function) else ()
    timed = wrap(function, begin)
    # torch.compile allows one code object only eight variants, and then stops compiling it.
    timed.__code__ = timed.__code__.replace()
    return functools.update_wrapper(timed, function, updated=copied)


def scoped(block: scope, function: Any) -> Any:
    """What calling a scope does."""

    def plain(function: Function, _: Begin) -> Function:
        def timed(*args: Any, **kwargs: Any) -> Any:
            with block:
                return function(*args, **kwargs)

        return timed

    return decorate(function, lambda hold: block._begin_run(hold == BY_COROUTINE), plain)
