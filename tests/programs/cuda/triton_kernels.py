"""Triton compiles a kernel from its source file, at the top level of a module."""

import triton
import triton.language as tl


@triton.jit
def scale(values: tl.tensor, factor: tl.tensor, BLOCK: tl.constexpr) -> None:
    places = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) * factor)
