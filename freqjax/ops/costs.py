"""The products, gathers and scatters that a traced function would run on a platform."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax.extend import core


class Product(NamedTuple):
    """`repeats` times, a `batch` of [m, k] by [k, n]. A convolution counts as its matmul."""

    repeats: int
    batch: int
    m: int
    k: float
    n: int

    @property
    def flops(self) -> float:
        """Multiplications and additions."""
        return 2 * math.prod(self)


def flops(jaxpr: core.Jaxpr, platform: str) -> float:
    """Of all `products`."""
    return sum(product.flops for product in products(jaxpr, platform))


def products(jaxpr: core.Jaxpr, platform: str) -> Iterator[Product]:
    """A loop whose length depends on the data counts once, and a branch as its dearest side."""
    for equation, repeats in _equations(jaxpr, platform):
        if describe := _PRODUCTS.get(equation.primitive.name):
            shapes = [getattr(x.aval, "shape", ()) for x in (*equation.invars, *equation.outvars)]
            yield describe(equation.params, *shapes)._replace(repeats=repeats)


def indexed_rows(jaxpr: core.Jaxpr, platform: str, kind: str) -> int:
    """How many places the "gather"s read, or the "scatter"s write. Loops count as in `products`."""
    return sum(
        repeats * math.prod(getattr(equation.invars[1].aval, "shape", ())[:-1])
        for equation, repeats in _equations(jaxpr, platform)
        if equation.primitive.name.startswith(kind)
    )


def _equations(jaxpr: core.Jaxpr, platform: str) -> Iterator[tuple[core.JaxprEqn, int]]:
    """All that `platform` runs, each with how often."""
    for equation in jaxpr.eqns:
        yield equation, 1
        name, options = equation.primitive.name, equation.params
        inner = list(core.jaxprs_in_params(options))
        if targets := options.get("branches_platforms"):
            inner = [
                next(j for j, on in zip(inner, targets, strict=True) if not on or platform in on)
            ]
        elif name == "cond":
            inner = [max(inner, key=lambda branch: flops(branch, platform))]
        length = options["length"] if name == "scan" else 1
        for part in inner:
            yield from ((found, length * repeats) for found, repeats in _equations(part, platform))


def _dot(options: dict[str, Any], *shapes: tuple[int, ...]) -> Product:
    (summed, _), (shared, _) = options["dimension_numbers"]
    k, batch = (math.prod(shapes[0][axis] for axis in axes) for axes in (summed, shared))
    m, n = (math.prod(shape) // max(batch * k, 1) for shape in shapes[:2])
    return Product(1, batch, m, k, n)


def _convolution(options: dict[str, Any], *shapes: tuple[int, ...]) -> Product:
    features = shapes[1][options["dimension_numbers"].rhs_spec[0]]
    taps = math.prod(shapes[1]) / features / math.prod(options["lhs_dilation"])
    return Product(1, 1, math.prod(shapes[2]) // features, taps, features)


_PRODUCTS = {"dot_general": _dot, "conv_general_dilated": _convolution}
