"""Times one case in JAX and in PyTorch, once their results are known to agree."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks.case import Case

_LEAST_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class Options:
    """How to measure.

    Attributes:
        dtype: Of ours and of "best". "usual" is always float32.
        baselines: Some of "usual" and "best".
        repeats: The least number of timed calls, of which the median counts.
    """

    dtype: str
    baselines: Sequence[str]
    repeats: int


def median_ms(call: Callable[[], object], repeats: int) -> float:
    """The median time of `call`, which must wait for its result, after one untimed call.

    Quick calls are repeated for a second, so that a passing disturbance does not set the median.
    """
    call()
    times: list[float] = []
    while len(times) < repeats or sum(times) < _LEAST_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


@functools.cache
def machine_limits(dtype: str) -> tuple[float, float]:
    """Bytes and FLOPs a millisecond: of an update in place of 256 MB, and of a large matmul."""
    held, update = [jnp.ones(2**26)], jax.jit(lambda x: x + 1, donate_argnums=0)
    streaming = median_ms(lambda: held.append(update(held.pop()).block_until_ready()), 5)
    side = 2048 if jax.default_backend() == "cpu" else 8192
    square = jax.random.normal(jax.random.key(0), (side, side), dtype)
    return 2**29 / streaming, 2 * side**3 / median_ms(
        lambda: (square @ square).block_until_ready(), 5
    )


def compile_timed(jitted: Any, *arguments: Any) -> tuple[Any, dict[str, float]]:
    """The compiled function, and a row with its compile time and temporary memory."""
    start = time.perf_counter()
    compiled = jitted.lower(*arguments).compile()
    row = {"compile_s": time.perf_counter() - start}
    return compiled, row | {"temporary_mb": compiled.memory_analysis().temp_size_in_bytes / 1e6}


def torch_device() -> str:
    """PyTorch's name for the device that JAX uses."""
    return "cpu" if jax.default_backend() == "cpu" else "cuda"


def measure(case: Case, options: Options, *, backward: bool) -> dict[str, float]:
    """Milliseconds of each implementation and of the floor, and our compile time and memory."""
    rng = np.random.default_rng(0)

    def draw(shape: tuple[int, ...]) -> jax.Array:
        return jnp.asarray(rng.standard_normal(shape, np.float32), options.dtype)

    inputs = [draw(shape) for shape in case.shapes]
    outputs = jax.tree.leaves(jax.eval_shape(case.ours, case.params, *inputs, *case.fixed))
    cotangents = [draw(output.shape) for output in outputs] if backward else []

    def ours(params: Any, inputs: list[jax.Array], cotangents: list[jax.Array], fixed: Any) -> Any:
        if not backward:
            return jax.tree.leaves(case.ours(params, *inputs, *fixed)), None
        results, pullback = jax.vjp(
            lambda *a: jax.tree.leaves(case.ours(*a, *fixed)), params, *inputs
        )
        of_params, *of_inputs = pullback(cotangents)
        return [*results, *of_inputs], of_params

    arguments = case.params, inputs, cotangents, jax.device_put(case.fixed)
    compiled, row = compile_timed(jax.jit(ours), *arguments)
    results, _ = compiled(*arguments)
    calls = {"ours": lambda: jax.block_until_ready(compiled(*arguments))}
    for name in (name for name in options.baselines if name in case.rivals):
        calls[name] = _baseline(case, name, inputs, cotangents)
        # Rounded offsets land in other cells, so bfloat16 gradients are not comparable.
        count, tolerance = (
            (len(results), 1e-2) if options.dtype == "float32" else (len(outputs), 5e-2)
        )
        theirs = [x.movedim(1, -1) if case.maps else x for x in calls[name]()[:count]]
        _check(name, results[:count], theirs, tolerance)
    row |= {f"{name}_ms": median_ms(call, options.repeats) for name, call in calls.items()}
    bandwidth, throughput = machine_limits(options.dtype)
    moved = sum(array.nbytes for array in [*inputs, *cotangents, *results])
    return row | {"floor_ms": max(moved / bandwidth, case.flops * (1 + 2 * backward) / throughput)}


def _baseline(
    case: Case, name: str, inputs: list[jax.Array], cotangents: list[jax.Array]
) -> Callable[[], list[torch.Tensor]]:
    """A call that returns the outputs and, given cotangents, the gradients."""
    device, is_best = torch_device(), name == "best"
    dtype = getattr(torch, inputs[0].dtype.name) if is_best and inputs else torch.float32

    def convert(array: jax.Array) -> torch.Tensor:
        tensor = torch.tensor(np.asarray(array, np.float32), dtype=dtype, device=device)
        if not case.maps:
            return tensor
        return tensor.movedim(-1, 1) if is_best else tensor.movedim(-1, 1).contiguous()

    tensors = [convert(array).requires_grad_(bool(cotangents)) for array in inputs]
    seeds = [convert(array) for array in cotangents]
    function, params = case.baseline(name), []
    fixed = [torch.tensor(array, device=device) for array in case.fixed]
    if isinstance(function, torch.nn.Module):
        params = list(function.to(device, dtype).parameters())
        for kernel in (param for param in params if is_best and param.ndim == 4):
            kernel.data = kernel.data.contiguous(memory_format=torch.channels_last)
    if is_best:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False, fullgraph=True)

    def call() -> list[torch.Tensor]:
        with torch.set_grad_enabled(bool(seeds)):
            results = jax.tree.leaves(function(*tensors, *fixed))
            if seeds:
                results += torch.autograd.grad(results, tensors + params, seeds)
        if device == "cuda":
            torch.cuda.synchronize()
        return results

    return call


def _check(name: str, ours: list[jax.Array], theirs: list[torch.Tensor], tolerance: float) -> None:
    for index, (mine, tensor) in enumerate(zip(ours, theirs, strict=True)):
        other = tensor.detach().float().cpu().numpy()
        error = np.sqrt(
            np.mean((np.asarray(mine, np.float32) - other) ** 2) / (np.mean(other**2) or 1)
        )
        if not error <= (0 if jnp.issubdtype(mine.dtype, jnp.integer) else tolerance):
            raise AssertionError(f"Result {index} of {name} differs from ours by {error:.1e}.")
