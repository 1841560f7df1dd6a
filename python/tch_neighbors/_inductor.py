"""Keeps Inductor from reusing a status tensor's memory.

A search's own status is checked through its flag, without reading the tensor. Inductor's kernels
write past torch's count of writes, so another status put in its place would go unseen.
"""

import functools
import sys
from typing import Any

from ._calls import Operator
from ._declared import cells_layout

# It has this place in every format.
STATUS = cells_layout().index("status")


def protect_status(operator: Operator, place: int = STATUS) -> None:
    """Importing Inductor takes seconds. If it is going to compile, it has been imported by now."""
    if "torch._inductor.compile_fx" in sys.modules:
        _lower_without_reuse(operator, place)


@functools.cache
def _lower_without_reuse(operator: Operator, place: int) -> None:
    from torch._inductor import lowering
    from torch._inductor.virtualized import V

    lowering.make_fallback(operator, warn=False)
    plain = lowering.lowerings[operator]

    @functools.wraps(plain)
    def lower(*arguments: Any, **keywords: Any) -> Any:
        results = plain(*arguments, **keywords)
        V.graph.never_reuse_buffers.add(results[place].get_name())
        return results

    lowering.lowerings[operator] = lower
