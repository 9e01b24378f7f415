"""Forward and reverse derivatives of any order for ops whose gradients are written by hand.

`jax.custom_vjp` rules out forward mode, and `linear_call` cannot be batched or differentiated in
two factors, so this is a JAX primitive.

An op that is linear in each of its factors defines a scalar, sum(result * op(*factors)), which is
linear in the result too. Call the result and the factors its slots. Contracting all slots but one
gives the gradient for that one. So one function for each slot is enough for every derivative: a
tangent takes the place of its factor, and a transpose asks for another slot.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

Contraction = Callable[..., Any]


def contract(contractions: Sequence[Contraction], *slots: Any, fixed: Any = ()) -> Any:
    """Computes the one slot that is given as None, differentiably in the others.

    Args:
        contractions: For each slot, the function that computes it from the other slots, in order,
            followed by the items of `fixed`. JAX never differentiates these functions. They must
            not close over traced arrays.
        *slots: Floating arrays, or trees of them.
        fixed: A tuple of further arguments, such as indices, which get no gradient.
    """
    (wanted,) = (number for number, slot in enumerate(slots) if slot is None)
    leaves, inputs = jax.tree.flatten((slots, fixed))

    def compute(*leaves: jax.Array) -> Any:
        slots, fixed = jax.tree.unflatten(inputs, leaves)
        return contractions[wanted](*slots[:wanted], *slots[wanted + 1 :], *fixed)

    body, result = jax.make_jaxpr(compute, return_shape=True)(*leaves)
    form = _Form(tuple(contractions), wanted, inputs, jax.tree.structure(result))
    return form.result.unflatten(_contract_p.bind(*leaves, body=body, form=form))


class _Form(NamedTuple):
    """One call of `contract`, with the tree structures of its (slots, fixed) and its result."""

    contractions: tuple[Contraction, ...]
    wanted: int
    inputs: Any
    result: Any

    def spans(self) -> list[slice]:
        """Where each slot's leaves lie among the primitive's operands."""
        counts = (slot.num_leaves for slot in self.inputs.children()[0].children())
        ends = itertools.accumulate(counts, initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _evaluate(*operands: jax.Array, body: core.ClosedJaxpr, form: _Form) -> Any:
    """Runs `body` without its dead code, which JAX's own pass does not look for in here."""
    live, _ = partial_eval.dce_jaxpr(body.jaxpr, [True] * len(body.out_avals), instantiate=True)
    return jax.core.eval_jaxpr(live, body.consts, *operands)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
    """The product rule: one term for each slot that has a tangent."""
    results, terms = _contract_p.bind(*primals, **params), []
    for span in params["form"].spans():
        if not all(isinstance(tangent, ad.Zero) for tangent in tangents[span]):
            operands = list(primals)
            operands[span] = map(ad.instantiate_zeros, tangents[span])
            terms.append(_contract_p.bind(*operands, **params))
    if not terms:
        return results, [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, [functools.reduce(jnp.add, leaves) for leaves in zip(*terms, strict=True)]


def _transpose(
    cotangents: Sequence[Any], *operands: Any, body: core.ClosedJaxpr, form: _Form
) -> list[jax.Array | None]:
    """Puts the cotangent in the result's slot, and computes the slot that held the tangent."""
    gradients: list[jax.Array | None] = [None] * len(operands)
    if all(isinstance(cotangent, ad.Zero) for cotangent in cotangents):
        return gradients
    ((linear, span),) = (
        (number, span)
        for number, span in enumerate(form.spans())
        if any(map(ad.is_undefined_primal, operands[span]))
    )
    (*slots,), fixed = form.inputs.unflatten(operands)
    slots[form.wanted] = form.result.unflatten(map(ad.instantiate_zeros, cotangents))
    slots[linear] = None
    leaves = jax.tree.leaves(contract(form.contractions, *slots, fixed=fixed))
    gradients[span] = (
        leaf.astype(operand.aval.dtype) if ad.is_undefined_primal(operand) else None
        for leaf, operand in zip(leaves, operands[span], strict=True)
    )
    return gradients


def _batch(
    operands: Sequence[jax.Array],
    axes: Sequence[int | None],
    *,
    body: core.ClosedJaxpr,
    form: _Form,
) -> tuple[list[jax.Array], list[int]]:
    """Maps every contraction. A factor that the batch shares gets the sum of its gradients."""
    (*slot_axes,), fixed_axes = form.inputs.unflatten(axes)
    slot_axes[form.wanted] = form.result.unflatten([0] * form.result.num_leaves)

    def mapped(wanted: int, *arguments: Any) -> Any:
        in_axes = (*slot_axes[:wanted], *slot_axes[wanted + 1 :], *fixed_axes)
        return jax.tree.map(
            lambda x, axis: x.sum(axis=0) if axis is None else jnp.moveaxis(x, 0, axis),
            jax.vmap(form.contractions[wanted], in_axes)(*arguments),
            slot_axes[wanted],
        )

    slots, fixed = form.inputs.unflatten(operands)
    contractions = [functools.partial(mapped, number) for number in range(len(slots))]
    results = jax.tree.leaves(contract(contractions, *slots, fixed=fixed))
    return results, [0] * len(results)


_contract_p = core.Primitive("freqjax_contract")
_contract_p.multiple_results = True
_contract_p.def_impl(_evaluate)
_contract_p.def_abstract_eval(lambda *_, body, form: body.out_avals)
# Newer JAX asks for this if the body holds primitives that it must expand before lowering.
_contract_p.to_lojax = _evaluate  # type: ignore[method-assign]
mlir.register_lowering(_contract_p, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_contract_p] = _jvp
ad.primitive_transposes[_contract_p] = _transpose
batching.primitive_batchers[_contract_p] = _batch
