"""From a potential in Python to an AOTInductor package, which Rust and C++ run without Python."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from ._calls import by_name

__all__ = ["export_potential", "save"]

Potential = Callable[..., Tensor | tuple[Tensor, ...]]


def export_potential(
    potential: Potential, positions: Tensor, cell: Tensor, *per_atom: Tensor
) -> ExportedProgram:
    """Exports `energy, forces, stress, *rest` of one system, for any number of atoms.

    Args:
        potential: Takes `positions, cell, *per_atom`. It returns the energy, or a tuple of that and
            the `rest`, such as a status tensor.
        positions: `[atoms, 3]`, an example with at least four atoms. The program keeps its dtype
            and its device.
        cell: `[3, 3]`. The stress is the energy's derivative by strain, over this cell's volume.
        per_atom: Further inputs, each with a row for every atom.
    """
    # Like Inductor below, it is slow to import.
    from torch.fx.experimental.proxy_tensor import make_fx

    # A tracer ties together the sizes that are equal in its example.
    if len(positions) < 4:
        raise ValueError(f"positions: expected at least 4 atoms, got {len(positions)}")

    def derivatives(positions: Tensor, cell: Tensor, *per_atom: Tensor) -> tuple[Tensor, ...]:
        positions, cell = positions.detach().requires_grad_(), cell.detach().requires_grad_()
        results = potential(positions, cell, *per_atom)
        energy, *rest = (results,) if isinstance(results, Tensor) else results
        by_positions, by_cell = torch.autograd.grad(
            energy, (positions, cell), materialize_grads=True
        )
        virial = _outer_sum(positions, by_positions) + _outer_sum(cell, by_cell)
        volume = (torch.linalg.cross(cell[0], cell[1]) * cell[2]).sum().abs()
        return tuple(each.detach() for each in (energy, -by_positions, virial / volume, *rest))

    inputs = tuple(each.detach().contiguous() for each in (positions, cell, *per_atom))
    # Export cannot follow `autograd.grad`, so make_fx first turns it into plain operators.
    with torch.enable_grad():
        trace = make_fx(derivatives, tracing_mode="symbolic", _allow_non_fake_inputs=True)
        graph = trace(*inputs)
    shapes, atoms = torch.export.ShapesCollection(), Dim("atoms")
    for each in (inputs[0], *inputs[2:]):
        shapes[each] = {0: atoms}
    return torch.export.export(graph, inputs, dynamic_shapes=shapes.dynamic_shapes(graph, inputs))


def _outer_sum(rows: Tensor, gradients: Tensor) -> Tensor:
    # A matrix product might be rounded to TF32.
    return (rows[:, :, None] * gradients[:, None, :]).sum(0)


def save(program: ExportedProgram, path: str | os.PathLike[str], **configs: Any) -> None:
    """Compiles any exported program into a `.pt2` package, with Inductor's `configs`.

    Compiled code trusts its inputs. So the package also records their dtypes and shapes, this
    torch and this processor, to which Rust's `Package` holds its caller.
    """
    from torch._inductor import aoti_compile_and_package

    names = program.graph_signature.user_inputs
    nodes = program.graph.find_nodes(op="placeholder")
    values = {node.name: node.meta.get("val") for node in nodes}
    ranges, not_zero = program.range_constraints, set(_sizes_that_padding_needs(program))
    inputs = [_describe(str(name), values.get(name), ranges, not_zero) for name in names]
    record = json.dumps(
        {"torch": torch.__version__, "processor": _instruction_sets(), "inputs": inputs}
    )
    metadata = {**configs.get("aot_inductor.metadata", {}), "tch_neighbors": record}
    configs = {**configs, "aot_inductor.metadata": metadata}
    aoti_compile_and_package(program, package_path=os.fspath(path), inductor_configs=configs)


def _sizes_that_padding_needs(program: ExportedProgram) -> Iterator[Any]:
    """Without atoms a list has no slots, while compiled code counts on its capacity."""
    for node in program.graph.nodes:
        if getattr(node.target, "namespace", None) != "tch_neighbors":
            continue
        given = by_name(node.target, node.args) | node.kwargs
        if isinstance(given.get("index_dtype"), torch.dtype):
            raise ValueError("program: expected no index_dtype in a call of an operator, got one")
        if "capacity" in given:
            values = torch.fx.node.map_arg(given, lambda argument: argument.meta["val"])
            sets = (values.get(name) for name in ("positions", "queries", "points"))
            sizes = [each.shape[0] for each in sets if each is not None] or values["pairs"].shape[
                1:
            ]
            capacity = _expression(values["capacity"])
            for size in map(_expression, sizes):
                emptying = (symbol for symbol in size.free_symbols if size.subs(symbol, 0) == 0)
                yield from (symbol for symbol in emptying if capacity.subs(symbol, 0) != 0)


def _expression(size: Any) -> Any:
    import sympy

    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def _describe(
    name: str, value: object, ranges: dict[Any, Any], not_zero: set[Any]
) -> dict[str, object]:
    if not (isinstance(value, Tensor) and value.is_contiguous()):
        raise ValueError(f"program: expected contiguous tensors as inputs, got the input {name}")

    def axis(size: Any) -> dict[str, object]:
        expression = _expression(size)
        if expression.is_number:
            return {"least": int(size), "most": int(size)}
        if not expression.is_symbol:
            raise ValueError(f"program: expected no derived Dim, got {expression} in {name}")
        bounds = ranges[expression]
        most = int(bounds.upper) if bounds.upper.is_Integer else None
        least = max(int(bounds.lower), int(expression in not_zero))
        return {"symbol": str(expression), "least": least, "most": most}

    # As libtorch names it, such as "Long".
    dtype = torch.empty(0, dtype=value.dtype, device="cpu").type()[len("torch.") : -len("Tensor")]
    return {"dtype": dtype, "on_cpu": value.is_cpu, "shape": list(map(axis, value.shape))}


def _instruction_sets() -> list[str]:
    """Inductor compiles for this very processor, also the host's part of a model for the GPU."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return sorted({flag for flag in flags if flag.startswith(("avx", "amx", "bmi", "fma", "sve"))})
