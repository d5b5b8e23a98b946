"""Float32 matrix products through oneDNN, on processors where torch's default library leaves AVX-512 unused."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

SMALLEST_WEIGHT = 2**16  # below this, setting a product up costs more than it saves
SCORES = range(2**16, 2**23)  # of one head: fewer gain nothing, and more would fall out of the processor's cache


def fast_products(device: torch.device) -> AbstractContextManager[object]:
    """Route this thread's products through oneDNN where it is faster. With gradients, only frozen layers go.

    The choice follows from the processor and never from a timing, so that every run rounds alike.
    """
    return OneDNN() if device.type == "cpu" and _is_faster() else nullcontext()


class OneDNN(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _ROUTES.get(func, func)(*args, **kwargs or {})


@cache
def _is_faster() -> bool:
    """MKL runs its AVX-512 kernels only on Intel's processors."""
    described = Path("/proc/cpuinfo")
    is_amd = "AuthenticAMD" in (described.read_text() if described.exists() else platform.processor())
    has_kernel = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return is_amd and has_kernel and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product


def _are_plain(*tensors: Tensor) -> bool:
    """Quantised weights are subclasses, and a caller may have asked for autocast."""
    if torch.is_autocast_enabled("cpu"):
        return False
    kinds = (Tensor, torch.nn.Parameter)
    return all(type(each) in kinds and each.dtype == torch.float32 and each.is_cpu and each.numel() for each in tensors)


def _need_gradients(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = context.saved_tensors
        return gradient @ weight if _need_gradients(gradient) else _product(gradient, weight.T), None, None


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    suits = weight.numel() >= SMALLEST_WEIGHT and input.ndim > 1 and weight.is_contiguous()
    if not (suits and _are_plain(input, weight)) or _need_gradients(weight, bias):
        return functional.linear(input, weight, bias)
    product: Callable[..., Tensor] = _FrozenLinear.apply if _need_gradients(input) else _product
    return product(input, weight, None if bias is None else bias.contiguous())


def _attention(query: Tensor, key: Tensor, value: Tensor, *others: Any, **options: Any) -> Tensor:
    """Attend head by head. torch's fused kernel multiplies through MKL."""
    is_plain = not (others or options.get("is_causal") or options.get("dropout_p")) and _are_plain(query, key, value)
    is_plain = is_plain and not _need_gradients(query, key, value, options.get("attn_mask"))
    if not (is_plain and query.ndim == 4 and len(query) == len(key) and query.shape[2] * key.shape[2] in SCORES):
        return functional.scaled_dot_product_attention(query, key, value, *others, **options)
    (batch, heads, length, width), shared = query.shape, query.shape[1] // key.shape[1]
    if (mask := options.get("attn_mask")) is not None:
        mask = torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask
        mask = mask.clamp(min=torch.finfo(torch.float32).min).expand(batch, heads, length, -1)  # padding sees nothing
    query = query * (options.get("scale") or width**-0.5)
    key, value = key.contiguous(), value.transpose(2, 3).contiguous()
    output: Tensor = query.new_empty(batch, length, heads, value.shape[2]).transpose(1, 2)
    for row in range(batch):
        for head in range(heads):
            scores = _product(query[row, head], key[row, head // shared])
            if mask is not None:
                scores += mask[row, head]
            output[row, head] = _product(torch.softmax(scores, -1, out=scores), value[row, head // shared])
    return output


_ROUTES: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.linear: _linear,
    functional.scaled_dot_product_attention: _attention,
}
