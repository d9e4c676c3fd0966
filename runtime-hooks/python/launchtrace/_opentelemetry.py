"""Follows OpenTelemetry's current span."""

import functools
from typing import Any

from opentelemetry import context, trace

from . import _scope


@functools.cache
def follow() -> None:
    # The API has no listener for this. Programs import `attach` by name, so it is wrapped beneath.
    runtime: Any = context._RUNTIME_CONTEXT
    attach, detach = runtime.attach, runtime.detach

    def attach_and_apply(attached: context.Context) -> object:
        token = attach(attached)
        _scope.apply()
        return token

    def detach_and_apply(token: object) -> None:
        detach(token)
        _scope.apply()

    _scope.followed = lambda: _scope.traceparent(trace.get_current_span().get_span_context())
    runtime.attach, runtime.detach = attach_and_apply, detach_and_apply
    _scope.follow_tasks()
    _scope.apply()
