"""The training state, and the one compiled function that advances it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from freqjax.engine.average import check_precision, update_average
from freqjax.engine.mesh import batch_sharding, with_shardings
from freqjax.engine.optimizer import Optimizer, make_optimizer
from freqjax.engine.parameters import as_floats, select, trained_mask
from freqjax.engine.placement import place
from freqjax.engine.plan import Plan
from freqjax.engine.task import Objective, Tree
from freqjax.errors import InputError


class State(NamedTuple):
    """The model's variables, the optimiser's state and, if one is kept, the variables' average."""

    variables: Tree
    optimizer: Tree
    average: Tree = None

    @property
    def for_inference(self) -> Tree:
        """The variables to validate and to predict with."""
        return self.variables if self.average is None else self.average

    def to_items(self) -> dict[str, Tree]:
        """The items of a checkpoint. Readers take "variables", so the average gets that name."""
        items = {"variables": self.for_inference, "optimizer": self.optimizer}
        return items if self.average is None else items | {"live_variables": self.variables}

    @classmethod
    def from_items(cls, items: dict[str, Tree]) -> "State":
        """The inverse of `to_items`."""
        if "live_variables" in items:
            return cls(items["live_variables"], items["optimizer"], items["variables"])
        return cls(items["variables"], items["optimizer"])


def _as_key(rng_seed: jax.Array) -> jax.Array:
    return jax.random.fold_in(jax.random.key(rng_seed[0]), rng_seed[1])


def _row_major(gradients: Tree) -> Tree:
    """Otherwise a GPU updates kernels in cuDNN's layout, and copies all their state into it."""
    return jax.tree.map(
        lambda x: with_layout_constraint(x, Layout((0, 1, 2, 3))) if x.ndim == 4 else x, gradients
    )


class Trainer:
    """Makes and advances a `State` that is sharded over a mesh.

    Attributes:
        shapes: The state's shapes, types and shardings.
        step: One compiled pass, `(state, batch, rng_seed, stop_requests) -> (state, scalars)`,
            which donates `state`. `stop_requests` has a signal's number, or 0, for each device.
            The highest comes back as the scalar "stop_signal".
    """

    def __init__(
        self, task: Objective, plan: Plan, optimizer: Optimizer, mesh: Mesh | AbstractMesh
    ) -> None:
        """Traces shapes only; nothing is allocated or compiled yet."""
        plan.check_divides(mesh.size)
        self._task, self._plan = task, plan
        self._optimizer = make_optimizer(optimizer, plan, task)
        self.shapes: State = with_shardings(self._trace_state(), mesh)
        self._shardings = jax.tree.map(lambda array: array.sharding, self.shapes)
        self._replicated = replicated = NamedSharding(mesh, PartitionSpec())
        self.step = jax.jit(
            self._step,
            in_shardings=(self._shardings, batch_sharding(mesh), replicated, batch_sharding(mesh)),
            out_shardings=(self._shardings, replicated),
            donate_argnums=0,
        )

    def rng_seed(self, number: int) -> np.ndarray:
        """The run's seed and a pass's `number`, from which the pass derives its PRNG key.

        Passes count from 1, and 0 stands for initialisation. The seed is an argument of the step,
        not a constant, so another seed needs no new compilation.
        """
        return np.array([self._plan.seed, number], np.uint32)

    def initial_state(self, load_pretrained: Callable[[Tree], Tree] = lambda same: same) -> State:
        """Random variables with any pretrained parts put in, and a fresh optimiser."""
        # This runs once, and optimising its random generators takes the CPU compiler ten seconds.
        hasty = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
        variables = jax.jit(
            self._fresh_variables, out_shardings=self._shardings.variables, compiler_options=hasty
        )(self.rng_seed(0))
        variables = place(load_pretrained(variables), self.shapes.variables)
        shardings = self._shardings.optimizer, self._shardings.average
        return State(variables, *jax.jit(self._fresh_slots, out_shardings=shardings)(variables))

    def _trace_state(self) -> State:
        variables = jax.eval_shape(self._fresh_variables, self.rng_seed(0))
        if not jax.tree.leaves(variables.get("params")):
            raise InputError('The model has nothing to train: its "params" collection is empty.')
        if self._plan.ema_decay:
            check_precision(variables)
        try:
            return State(variables, *jax.eval_shape(self._fresh_slots, variables))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"The optimiser does not fit the model's parameters: {str(error)[:500]}\nA mask or "
                f'labels must follow the tree "params", whose keys are {list(variables["params"])}.'
            ) from error

    def _fresh_variables(self, rng_seed: jax.Array) -> Tree:
        return self._task.init(_as_key(rng_seed))

    def _fresh_slots(self, variables: Tree) -> tuple[Tree, Tree]:
        """The optimiser's state and the average, in buffers of their own, as all are donated."""
        slots = self._optimizer.init(as_floats(variables["params"]))
        return jax.tree.map(jnp.copy, (slots, variables if self._plan.ema_decay else None))

    def _step(
        self, state: State, batch: Tree, rng_seed: jax.Array, stop_requests: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        key, before = _as_key(rng_seed), state.variables["params"]
        # The optimiser sees every parameter, so that a user's masks and labels fit. Those that are
        # not trained have a gradient of zero, and their updates are dropped.
        is_trained, params = trained_mask(self._task, before), as_floats(before)

        def objective(params: Tree) -> tuple[jax.Array, tuple[Tree, Tree]]:
            params = select(is_trained, params, before)
            # With sharded parameters, XLA would gather the batch's activations instead of them.
            params = jax.lax.with_sharding_constraint(params, self._replicated)
            terms, changed = self._task.loss({**state.variables, "params": params}, batch, key)
            return jnp.asarray(sum(terms.values())), (terms, changed)

        (loss, (terms, changed)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
        gradients = jax.lax.platform_dependent(
            gradients, cuda=_row_major, default=lambda same: same
        )
        extras = {"value": loss, "grad": gradients, "value_fn": lambda x: objective(x)[0]}
        updates, slots = self._update(gradients, state.optimizer, params, extras)
        variables = {name: changed.get(name, old) for name, old in state.variables.items()}
        variables["params"] = select(is_trained, optax.apply_updates(params, updates), before)
        average = self._next_average(state.average, variables, rng_seed[1])
        scalars = {"loss": loss, **terms, "gradient_norm": optax.tree.norm(gradients)}
        return State(variables, slots, average), scalars | {"stop_signal": stop_requests.max()}

    def _update(
        self, gradients: Tree, slots: Tree, params: Tree, extras: dict[str, Any]
    ) -> tuple[Tree, Tree]:
        """`extras` are what optax's line searches and loss-driven schedules ask for."""
        if self._plan.accumulate > 1:  # A line search would see only the last pass's examples.
            extras = {"value": extras["value"]}
        try:
            return self._optimizer.update(gradients, slots, params, **extras)
        except (TypeError, AttributeError) as error:
            raise InputError(
                f"Cannot call the optimiser: {error}\nIts update gets a plain tree of parameters, "
                "and the keywords value, grad and value_fn (only value if accumulate > 1)."
            ) from error

    def _next_average(self, average: Tree, variables: Tree, passes: jax.Array) -> Tree:
        """Moves the average if the optimiser has just updated, which is after so many `passes`."""
        if average is None:
            return None
        step, unfinished = jnp.divmod(passes, self._plan.accumulate)
        moved = update_average(average, variables, self._plan.ema_decay, step)
        if self._plan.accumulate == 1:
            return moved
        return jax.tree.map(
            lambda old, new: jax.lax.select(unfinished > 0, old, new), average, moved
        )
