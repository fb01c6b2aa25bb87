"""Which traced programs may run on many units at once.

Privacy. `vmap` has a rule of its own for each operation, and some rules lay the units' tensors end to end, where an
index out of range reaches a neighbour. So units are batched only if every operation is listed here, and a test holds
each listed one to its result on a unit alone, beside hostile units. Any other program runs on one unit at a time.
"""

from collections.abc import Iterable

import torch
from torch.fx import Graph, Node


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These take any value without raising.
TOTAL = _names("""
    alias detach clone _to_copy lift_fresh_copy expand permute reshape squeeze unsqueeze t transpose flip roll
    cat stack split unsafe_split split_with_sizes unbind select select_backward slice slice_backward
    constant_pad_nd repeat tril triu
    arange full full_like fill zero new_full new_ones new_zeros ones ones_like scalar_tensor zeros zeros_like
    abs add sub rsub mul div neg reciprocal pow sqrt rsqrt exp expm1 log log1p sin cos erf sgn sign
    clamp clamp_min clamp_max maximum minimum nan_to_num where masked_fill
    eq ne ge gt le lt isnan isinf logical_and logical_or bitwise_and bitwise_not bitwise_or
    sum mean var std amax amin max min argmax cumsum logsumexp linalg_vector_norm
    addmm baddbmm bmm dot mm mv
    elu elu_backward gelu gelu_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward relu
    hardswish hardswish_backward mish _prelu_kernel _prelu_kernel_backward
    threshold_backward sigmoid sigmoid_backward silu softplus softplus_backward tanh tanh_backward
    log_sigmoid_forward log_sigmoid_backward _softmax _softmax_backward_data _safe_softmax
    _log_softmax _log_softmax_backward_data
    convolution convolution_backward avg_pool2d avg_pool2d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward
    max_pool2d_with_indices max_pool2d_with_indices_backward
    native_group_norm native_layer_norm native_layer_norm_backward
    _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward
    huber_loss huber_loss_backward mse_loss mse_loss_backward
    smooth_l1_loss smooth_l1_loss_backward
""")
IN_RANGE = _names("embedding embedding_dense_backward")  # `traced_program` clamps their indices
# These raise at an index, or for the last two at a chance, that is out of range.
CHECKED = _names("""
    gather scatter scatter_add index index_put index_select index_add nll_loss_forward nll_loss_backward
    binary_cross_entropy binary_cross_entropy_backward
""")
DRAWS = _names("bernoulli native_dropout rand rand_like randn randn_like")  # each unit gets its own


def operation(node: Node) -> str | None:
    """PyTorch's name for it, if the node is an operation."""
    return node.target.overloadpacket.__name__ if isinstance(node.target, torch._ops.OpOverload) else None


def is_draw(node: Node) -> bool:
    tags = node.target.tags if isinstance(node.target, torch._ops.OpOverload) else ()
    return torch.Tag.nondeterministic_seeded in tags and operation(node) not in TOTAL


def downstream(graph: Graph, sources: Iterable[Node]) -> set[Node]:
    """These nodes, and all that depend on them."""
    reached = set(sources)
    for node in graph.nodes:
        if not reached.isdisjoint(node.all_input_nodes):
            reached.add(node)
    return reached


def is_separable(graph: Graph) -> bool:
    """Also, whether a batch raises must follow from its units' values, and not from the draws of its spare rows."""
    drawn = downstream(graph, filter(is_draw, graph.nodes))
    for node in graph.nodes:
        name = operation(node)
        if name is None or name in IN_RANGE:
            continue
        if name not in TOTAL | CHECKED | DRAWS:
            return False
        if node.kwargs.get("rounding_mode"):
            return False  # whole numbers may be divided by 0
        if node.target in (torch.ops.aten.bernoulli.default, torch.ops.aten.bernoulli.Tensor):
            return False  # its chances are values, which may be out of range
        checked = [each for each in node.all_input_nodes if _is_index(each) or name == "binary_cross_entropy"]
        if name in CHECKED and not drawn.isdisjoint(checked):
            return False
    return True


def _is_index(node: Node) -> bool:
    value = node.meta.get("val")
    return not (isinstance(value, torch.Tensor) and value.is_floating_point())
