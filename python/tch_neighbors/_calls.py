"""Calls the operators, and gives their plain `RuntimeError`s a type and their numbers."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.compiler import is_dynamo_compiling

from . import _errors
from ._library import operators

Operator: TypeAlias = Any

EXACT_PAIRS = operators.neighbor_pairs.default
PADDED_PAIRS = operators.neighbor_pairs_padded.default
EXACT_CROSS = operators.cross_pairs.default
PADDED_CROSS = operators.cross_pairs_padded.default
LIST_PAIRS = operators.list_pairs.default
EXACT_MATRIX = operators.neighbor_matrix.default
PADDED_MATRIX = operators.neighbor_matrix_padded.default
CELL_LIST = operators.cell_list.default
SYSTEM_OFFSETS = operators.system_offsets.default
EXACT_WITHIN = operators.within.default
PADDED_WITHIN = operators.within_padded.default
EXACT_TRIPLETS = operators.triplets.default
PADDED_TRIPLETS = operators.triplets_padded.default
PARTITION = operators.partition.default
CHECKED = operators.checked.default
PAIR_VECTORS = operators.pair_vectors.default
PAIR_GRADIENTS = operators.pair_gradients.default
PAIR_TANGENTS = operators.pair_tangents.default


def by_name(operator: Operator, values: Sequence[Any]) -> dict[str, Any]:
    """Every argument, with defaults for those that the dispatcher has left off."""
    given = {argument.name: argument.default_value for argument in operator._schema.arguments}
    given.update(zip(given, values, strict=False))
    return given


def search(operator: Operator, *arguments: object) -> list[Tensor]:
    """Calls an operator that compilers may see."""
    try:
        # `_op` is one Python frame less, but opaque to torch.compile.
        results: list[Tensor] = (operator if is_dynamo_compiling() else operator._op)(*arguments)
    except RuntimeError as error:
        raise _typed(error, operator, arguments) from None
    return results


def ask(name: str, *arguments: object) -> Any:
    """Calls a private operator, which no compiler may see. Waiting releases the GIL."""
    if is_dynamo_compiling():
        return _ask_at_graph_break(name, *arguments)
    operator = _private(name)
    try:
        return operator._op(*arguments)
    except RuntimeError as error:
        raise _typed(error, operator, arguments) from None


_ask_at_graph_break = _disable_dynamo(ask)


@functools.cache
def _private(name: str) -> Operator:
    return getattr(operators, name).default


def _typed(error: RuntimeError, operator: Operator, arguments: tuple[object, ...]) -> Exception:
    fields = operators._take_error()
    # The record may be of an earlier error, which was raised past this package.
    if fields and str(error).startswith(fields["message"]):
        typed: Exception = getattr(_errors, fields.pop("kind"))(fields.pop("message"))
        vars(typed).update(fields)
        return typed
    for declared, value in zip(operator._schema.arguments, arguments, strict=False):
        if not _fits(value, declared.type):
            got = "None" if value is None else f"{type(value).__name__} {value!r:.60}"
            return TypeError(f"{declared.name}: expected {declared.type}, got {got}")
    return error


def _fits(value: object, declared: Any) -> bool:
    """Whether the dispatcher, which refuses in words alone, takes `value` as that type."""
    if isinstance(declared, torch.OptionalType):
        return value is None or _fits(value, declared.getElementType())
    kind = str(declared)
    if kind in ("bool", "int", "float"):
        if getattr(value, "ndim", None) == 0 or isinstance(value, torch.SymInt | torch.dtype):
            return True
        is_int64 = isinstance(value, numbers.Integral) and int(value).bit_length() < 64
        return is_int64 or (kind != "int" and isinstance(value, numbers.Real))
    if kind == "str":
        return isinstance(value, str)
    return kind != "Tensor" or isinstance(value, Tensor)
