"""Keeps the hook's context, which belongs to a thread, equal to Python's, which belongs to a task.

A hook cannot ask Python at each launch, since that would need the GIL. So the context is handed
down whenever it may have changed.
"""

import asyncio
import contextvars
import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _hook

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

# A parent that the program set, and the followed span at the time. A span opened since is the nearer.
PARENT = contextvars.ContextVar[tuple[str, ...]]("launchtrace parent", default=("", ""))
LINKS = contextvars.ContextVar[tuple[str, ...]]("launchtrace links", default=())

# Gives the traceparent of the current span, or "".
followed: Callable[[], str] = str


class _Applied(threading.local):
    parent = ""
    links: tuple[str, ...] = ()


_applied = _Applied()


def traceparent(span: "str | SpanContext") -> str:
    if isinstance(span, str):
        return span
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else ""


def apply() -> None:
    """Hands the current context down to the hook."""
    loop = asyncio._get_running_loop()
    if loop is None or isinstance(loop, asyncio.BaseEventLoop):
        (parent, followed_then), followed_now = PARENT.get(), followed()
        _hand_down(parent if parent and followed_now == followed_then else followed_now, LINKS.get())
    else:
        # This loop switches tasks unseen, and no parent is better than another request's.
        _hand_down("", ())


def _hand_down(parent: str, links: tuple[str, ...]) -> None:
    if parent != _applied.parent:
        _applied.parent = parent
        _hook.set_context(parent)
    if links != _applied.links:
        _applied.links = links
        _hook.set_links(links)


@functools.cache
def follow_tasks() -> None:
    """Hands the context down at each step of an asyncio task, and in `asyncio.to_thread`."""
    if _hook.API is None:
        return
    run_step, to_thread = asyncio.Handle._run, asyncio.to_thread

    def run_step_in_context(handle: Any) -> None:
        handle._context.run(apply)
        try:
            run_step(handle)
        finally:
            apply()

    def in_context(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        apply()
        try:
            return function(*args, **kwargs)
        finally:
            _hand_down("", ())

    async def to_thread_in_context(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return await to_thread(in_context, function, *args, **kwargs)

    asyncio.Handle._run = run_step_in_context  # type: ignore[assignment, method-assign]
    asyncio.to_thread = to_thread_in_context
