"""The training state, and the one compiled function that advances it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from freqjax.engine.mesh import batch_sharding, with_shardings
from freqjax.engine.placement import place
from freqjax.engine.task import Task, Tree


class State(NamedTuple):
    """The model's variables and the optimiser's state."""

    variables: Tree
    optimizer: Tree


def _as_key(draw: jax.Array) -> jax.Array:
    return jax.random.fold_in(jax.random.key(draw[0]), draw[1])


def _row_major(gradients: Tree) -> Tree:
    """Otherwise a GPU updates kernels in cuDNN's layout, and copies all their state into it."""
    return jax.tree.map(
        lambda x: with_layout_constraint(x, Layout((0, 1, 2, 3))) if x.ndim == 4 else x, gradients
    )


class Trainer:
    """Makes and advances a `State` that is sharded over a mesh.

    Attributes:
        shapes: The state's shapes, types and shardings.
        step: `(state, batch, draw(index), votes) -> (state, scalars)`, compiled. It donates
            `state`. The highest of `votes`, one for each device, comes back as "signal".
    """

    def __init__(
        self,
        task: Task,
        optimizer: optax.GradientTransformation,
        mesh: Mesh | AbstractMesh,
        seed: int,
    ) -> None:
        """Traces shapes only; nothing is allocated or compiled yet."""
        self._task, self._optimizer, self._seed = task, optimizer, seed
        variables = jax.eval_shape(self._fresh_variables, self.draw(-1))
        slots = jax.eval_shape(optimizer.init, variables["params"])
        self.shapes: State = with_shardings(State(variables, slots), mesh)
        self._shardings = jax.tree.map(lambda array: array.sharding, self.shapes)
        self._replicated = replicated = NamedSharding(mesh, PartitionSpec())
        self.step = jax.jit(
            self._step,
            in_shardings=(self._shardings, batch_sharding(mesh), replicated, batch_sharding(mesh)),
            out_shardings=(self._shardings, replicated),
            donate_argnums=0,
        )

    def draw(self, index: int) -> np.ndarray:
        """What fixes the randomness of call number `index`. A new seed compiles nothing anew."""
        return np.array([self._seed, index + 1], np.uint32)

    def initial_state(self) -> State:
        """Random variables with the task's pretrained parts put in, and a fresh optimiser."""
        # This runs once, and optimising its random generators takes the CPU compiler ten seconds.
        hasty = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
        variables = jax.jit(
            self._fresh_variables, out_shardings=self._shardings.variables, compiler_options=hasty
        )(self.draw(-1))
        variables = place(self._task.load_pretrained(variables), self.shapes.variables)
        init = jax.jit(self._optimizer.init, out_shardings=self._shardings.optimizer)
        return State(variables, init(variables["params"]))

    def _fresh_variables(self, draw: jax.Array) -> Tree:
        return self._task.init(_as_key(draw))

    def _step(
        self, state: State, batch: Tree, draw: jax.Array, votes: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        key, params = _as_key(draw), state.variables["params"]

        def objective(params: Tree) -> tuple[jax.Array, tuple[Tree, Tree]]:
            # With sharded parameters, XLA would gather the batch's activations instead of them.
            params = jax.lax.with_sharding_constraint(params, self._replicated)
            terms, changed = self._task.loss({**state.variables, "params": params}, batch, key)
            return jnp.asarray(sum(terms.values())), (terms, changed)

        (loss, (terms, changed)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
        gradients = jax.lax.platform_dependent(
            gradients, cuda=_row_major, default=lambda same: same
        )
        updates, slots = self._optimizer.update(gradients, state.optimizer, params)
        variables = {**state.variables, **changed, "params": optax.apply_updates(params, updates)}
        scalars = {"loss": loss, **terms, "gradient_norm": optax.tree.norm(gradients)}
        return State(variables, slots), scalars | {"signal": votes.max()}
