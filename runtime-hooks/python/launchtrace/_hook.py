"""The first four functions of the C API in launchtrace.h."""

import ctypes
import os
from collections.abc import Sequence


# These calls are too short to be worth releasing the GIL for.
class _Api(ctypes.Structure):
    _fields_ = [
        ("range_push", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
        ("range_pop", ctypes.PYFUNCTYPE(None)),
        ("set_context", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p)),
        ("set_links", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t)),
    ]


def _find() -> _Api | None:
    if os.name != "posix":
        return None
    try:
        get = ctypes.CDLL(os.environ.get("LAUNCHTRACE_LIBRARY") or None).launchtrace_api_v1
    except (OSError, AttributeError):
        return None
    get.restype = ctypes.c_void_p
    return _Api.from_address(get())


API = _find()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def range_push(name: str) -> None:
    if API is not None:
        API.range_push(_encoded(name))


def range_pop() -> None:
    if API is not None:
        API.range_pop()


def set_context(traceparent: str) -> None:
    if API is not None:
        API.set_context(_encoded(traceparent) or None)


def set_links(traceparents: Sequence[str]) -> None:
    if API is not None:
        API.set_links((ctypes.c_char_p * len(traceparents))(*map(_encoded, traceparents)), len(traceparents))
