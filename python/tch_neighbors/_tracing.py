"""Whether a compiler or tracer is watching, which would drop a check that has no result."""

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_tracing,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
)
from torch.compiler import is_compiling, is_dynamo_compiling, is_exporting


def is_recording() -> bool:
    # Tracing before dispatch shows only among the function modes.
    return (
        is_compiling()
        or _is_tracing()
        or (_len_torch_dispatch_stack() + _len_torch_function_stack() > 0 and _a_mode_records())
    )


def is_unobserved() -> bool:
    """Whether operators just run: under no compiler, tracer, mode or transform."""
    return not (
        is_dynamo_compiling()
        or _is_tracing()
        or _len_torch_dispatch_stack() + _len_torch_function_stack() > 0
        or _are_functorch_transforms_active()
    )


def would_lose_a_check() -> bool:
    """Under every recorder but torch.compile, which breaks its graph for a check."""
    # Not `is_recording`: after a graph break, torch.compile may compile that on its own.
    return not is_dynamo_compiling() and (
        is_compiling()
        or _is_tracing()
        or (_len_torch_dispatch_stack() + _len_torch_function_stack() > 0 and _a_mode_records())
    )


def may_export() -> bool:
    """Under export, and under make_fx, whose graph can be exported later."""
    if is_dynamo_compiling():
        return is_exporting()
    return _len_torch_dispatch_stack() + _len_torch_function_stack() > 0 and _a_mode_records()


def _a_mode_records() -> bool:
    keys = torch._C._TorchDispatchModeKey
    return not is_dynamo_compiling() and (
        torch._C._get_dispatch_mode(keys.PROXY) is not None
        or torch._C._get_dispatch_mode(keys.FAKE) is not None
        or torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY) is not None
    )
