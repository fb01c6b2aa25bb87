"""A user's model as a plain program of PyTorch's own operations.

Privacy. The user's code never sees a private value. It is run on blanks, and the operations that it asks for are
recorded. Only that record meets the data, and it has no way to keep state, set a seed, branch on a value or call
anything else. So whatever the code does, each unit's vector follows from the weights, its own rows and its own draws.
Code that the record would misrepresent is refused, but the guarantee does not rest on noticing that.
"""

import operator
import pickle
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.func import functionalize, vmap
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx

from dither._internal.dpsgd.trusted.examples import Arrays, Examples
from dither._internal.dpsgd.trusted.generators import sealed, seed_all
from dither._internal.errors import InputError
from dither._internal.kinds.train.trusted.separable import downstream, is_draw, is_separable, operation

aten = torch.ops.aten
Code = Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
"""From the weights and one unit's examples to its vector."""

_FAR = 1e4  # in half-widths of an image
_TRIALS = 2
_REPLACEMENTS = {
    # Memory that is not cleared may hold another unit's values.
    aten.empty.memory_format: aten.zeros.default,
    aten.empty_like.default: aten.zeros_like.default,
    aten.new_empty.default: aten.new_zeros.default,
    # Among other units, a tensor may be laid out otherwise.
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


@dataclass(frozen=True)
class Program:
    run: GraphModule  # which is `Code`
    batches: bool  # whether it may run on many units at once
    varies: bool  # with the weights or by draws from outside PyTorch, so that each step is traced anew


def trace(code: Code, weights: Sequence[Tensor], examples: Examples, per_unit: int, step: int = 0) -> Program:
    """`code` must start from the same state at each call. Of the `examples`, only the shapes are used."""
    device = weights[0].device

    def one_unit(arrays: Arrays) -> list[Tensor]:
        return [torch.tensor(array[0], device=device) for array in arrays]

    def blank() -> tuple[list[Tensor], list[Tensor]]:
        return [weight.clone() for weight in weights], one_unit(examples.blank(1, per_unit))

    with sealed(device):
        seed_all(step, 0, device)
        before = _other_generators()
        recorded = make_fx(code, _error_on_data_dependent_ops=False)(*blank())
        varies = before != _other_generators()
        varies |= _require_plain(recorded, len(weights))
        _copy_inputs(recorded)
        for trial in range(0 if step else _TRIALS):
            unit = one_unit(examples.made_up(1, per_unit, np.random.default_rng(trial)))
            _require_faithful(code, recorded, weights, unit)
        pure = make_fx(functionalize(recorded), _error_on_data_dependent_ops=False)(*blank())
        _harden(pure)
        return Program(
            pure, not varies and is_separable(pure.graph) and _runs_batched(pure, *blank()), varies
        )


def _other_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


def _require_plain(program: GraphModule, weights: int) -> bool:
    """Returns whether the code took a number out of a weight or a draw, which the record has as a constant."""
    graph = program.graph
    inputs = graph.find_nodes(op="placeholder")
    private = downstream(graph, inputs[weights:])
    changing = downstream(graph, [*inputs[:weights], *filter(is_draw, graph.nodes)])
    varies = False
    for node in graph.nodes:
        if node.op != "call_function" or node.target is operator.getitem:
            continue
        if not (
            isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in ("aten", "profiler")
        ):
            raise InputError(f"{node.target} is not one of PyTorch's own operations.")
        if node.kwargs.get("generator") is not None:
            raise InputError(
                "it draws from a generator of its own, which all units would share. Use PyTorch's."
            )
        if _reads_values(node) and node in private:
            raise InputError(
                f"its steps or sizes depend on the rows' values, through {operation(node)}. Use torch.where, or masks."
            )
        varies |= _reads_values(node) and node in changing
    return varies


def _reads_values(node: Node) -> bool:
    assert isinstance(node.target, torch._ops.OpOverload)
    if node.target is aten.index.Tensor:
        return any(
            each.meta["val"].dtype == torch.bool for each in node.all_input_nodes[1:] if "val" in each.meta
        )
    return not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(node.target.tags)


def _copy_inputs(program: GraphModule) -> None:
    """So that whatever the program writes to is its own, and lasts for one call."""
    graph, copies = program.graph, dict[object, Node]()
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in list(graph.nodes):
        if node.op in ("placeholder", "get_attr"):
            if node.target not in copies:
                with (
                    graph.inserting_before(first) if node.op == "placeholder" else graph.inserting_after(node)
                ):
                    copies[node.target] = graph.call_function(aten.clone.default, (node,))
            for user in list(node.users):
                if user is not copies[node.target]:
                    user.replace_input_with(node, copies[node.target])
    program.recompile()


def _require_faithful(
    code: Code, program: GraphModule, weights: Sequence[Tensor], unit: list[Tensor]
) -> None:
    def result(function: Code) -> list[Tensor] | None:
        seed_all(0, 0, unit[0].device)
        try:
            return function([each.clone() for each in weights], [each.clone() for each in unit])
        except Exception:  # made-up values need not suit it
            return None

    pairs = zip(result(code) or (), result(program) or (), strict=False)
    if not all(
        torch.allclose(real, recorded, rtol=1e-3, atol=1e-6, equal_nan=True) for real, recorded in pairs
    ):
        raise InputError(
            "it does something that its PyTorch operations do not show, such as setting a seed, keeping a count in a "
            "global or passing values through NumPy. Keep fixed draws in a buffer, and compute with tensors only."
        )


def _harden(program: GraphModule) -> None:
    graph = program.graph

    def change(node: Node, place: int, function: Callable[..., Tensor], *settings: float) -> None:
        with graph.inserting_before(node):
            node.update_arg(place, graph.call_function(function, (node.args[place], *settings)))

    for node in list(graph.nodes):
        name = operation(node) or ""
        if node.target in _REPLACEMENTS:
            node.target = _REPLACEMENTS[node.target]
            if node.target is aten.zeros.default:
                node.kwargs = {key: value for key, value in node.kwargs.items() if key != "memory_format"}
        elif node.target is aten.new_empty_strided.default:
            node.target, node.args = aten.new_zeros.default, node.args[:2]
        elif "empty" in name or name.startswith(("resize", "_unsafe_index")):
            raise InputError(f"{name} can give memory that another unit has used. Use torch.zeros.")
        elif name == "embedding":
            change(node, 1, aten.clamp.default, 0, _rows(program, node.args[0]) - 1)
        elif name == "embedding_dense_backward":
            change(node, 1, aten.clamp.default, 0, node.args[2] - 1)
        elif name.startswith("grid_sampler"):  # a place that is not a number would crash the process
            place = 2 if name.endswith("backward") else 1
            change(node, place, aten.nan_to_num.default, 0)
            change(node, place, aten.clamp.default, -_FAR, _FAR)
    graph.eliminate_dead_code()
    program.recompile()


def _rows(program: GraphModule, table: Node) -> int:
    return len(getattr(program, str(table.target)) if table.op == "get_attr" else table.meta["val"])


def _runs_batched(program: GraphModule, weights: list[Tensor], unit: list[Tensor]) -> bool:
    try:
        vmap(program, in_dims=(None, 0), randomness="different")(
            weights, [torch.stack([each] * 2) for each in unit]
        )
    except RuntimeError:  # some forms of an operation have no rule
        return False
    return True
