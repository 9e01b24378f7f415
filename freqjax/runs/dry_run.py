"""Checks a config for other hardware, with no data and no accelerator."""

from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from freqjax import engine
from freqjax.config.reading import with_choices
from freqjax.config.tasks import custom_objects, dtype_of, without_data
from freqjax.config.training import make_plan, optimizer_options
from freqjax.engine import h100
from freqjax.engine.hlo import Counts
from freqjax.tasks import Task

_USABLE_SHARE = 0.75  # Of a GPU's memory, which is what JAX reserves by default.


def report(config: ConfigDict, platform: str, devices: int) -> Iterator[str]:
    """Lines on the training step for `devices` of a `platform`, each as soon as it is known.

    The step is lowered. For "cuda" it is also compiled, if JAX's CUDA plug-in is installed.
    """
    follows_data = config.train.steps is None
    config = with_choices(config, platform, devices)
    mesh = engine.abstract_mesh(devices, config.train.fsdp)
    plan, task = make_plan(config, mesh), without_data(config, platform)
    gpus = h100.make_mesh(mesh) if platform == "cuda" else None
    costs, step = trace_step(config, task, gpus or mesh, platform)
    step.lower(lowering_platforms=(platform,))
    precision = "" if config.custom.model else f" in {dtype_of(config, platform)}"
    yield f"Lowered for: {devices} x {platform}{precision}"
    yield "Mesh: " + ", ".join(f"{axis} {size}" for axis, size in mesh.shape.items())
    steps = "depending on the data, about " * follows_data + str(plan.steps)
    length = f"{config.train.epochs:g} epochs in" if config.train.epochs else steps
    yield f"Schedule: {length} steps of {plan.batch_size} examples"
    yield f"Parameters: {costs.parameters / 1e6:.2f} M"
    yield f"Batch for each device: {plan.batch_size // plan.accumulate // devices}"
    yield f"FLOPs for each device: {costs.flops / 1e9:.1f} G a step"
    yield (
        f"State bytes for each device: {costs.variable_bytes / 1e6:.1f} MB of variables, "
        f"{costs.optimizer_bytes / 1e6:.1f} MB of optimiser"
    )
    if gpus:
        yield from _compile(step, task, gpus)
    elif platform == "cuda":
        yield (
            "Not compiled: JAX's CUDA plug-in is not installed. It needs no GPU, and adds the peak "
            f"memory, launches, loops and collectives: pip install 'jax[cuda]=={jax.__version__}'"
        )


def trace_step(
    config: ConfigDict, task: Task[Any], mesh: Mesh | AbstractMesh, platform: str
) -> tuple[Any, jax.stages.Traced]:
    """The costs of a config's training step, and that step."""
    optimizer = custom_objects(config).get("optimizer") or optimizer_options(config)
    plan = make_plan(with_choices(config, platform, mesh.size), mesh)
    return engine.trace_step(task, plan, optimizer, mesh, task.blank_example(), platform)


def peak_bytes(compiled: jax.stages.Compiled) -> int:
    """A device's arguments, results and temporaries. A donated argument counts once."""
    plan: Any = compiled.memory_analysis()
    held = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return held + plan.temp_size_in_bytes


def describe_memory(compiled: jax.stages.Compiled, advice: str) -> str:
    """The peak and whether it fits an H100, with the `advice` if it does not."""
    peak, usable = peak_bytes(compiled), _USABLE_SHARE * h100.MEMORY_BYTES
    room = f"the {usable / 1e9:.0f} GB that JAX reserves of an H100."
    verdict = f"fits {room}" if peak <= usable else f"does not fit {room} {advice}"
    return f"{peak / 1e9:.1f} GB, which {verdict}"


def _compile(step: jax.stages.Traced, task: Task[Any], gpus: Mesh) -> Iterator[str]:
    compiled = h100.compile_program(step)
    counts = Counts.of(compiled.as_text() or "")
    collectives = ", ".join(f"{count} {kind}" for kind, count in counts.collectives.items())
    yield f"Compiled for: {gpus.size} x H100 by XLA's GPU compiler. Nothing was run or timed."
    advice = "Try train.accumulate, train.fsdp, model.backbone.remat or more devices."
    yield f"Peak memory for each device: {describe_memory(compiled, advice)}"
    yield f"Kernel launches: {counts.launches}"
    yield f"Memory traffic: {counts.traffic_bytes / 1e9:.1f} GB"
    yield f"Loops that make the host wait: {counts.waiting_loops}"
    yield f"Collectives: {collectives or 'none'}"
    inference = h100.compile_program(_trace_inference(task, gpus))
    yield f"Peak memory to predict one example: {describe_memory(inference, 'Try a smaller size.')}"


def _trace_inference(task: Task[Any], gpus: Mesh) -> jax.stages.Traced:
    """The program of an export, on one of the devices."""
    variables = jax.eval_shape(task.init, jax.random.key(0))
    first = NamedSharding(Mesh(gpus.devices[:1, :1], gpus.axis_names), PartitionSpec())

    def infer(variables: Any, inputs: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return task.program(variables, (), 1)[0](**inputs)

    return jax.jit(infer, in_shardings=first).trace(variables, task.program(variables, (), 1)[1])
