"""XLA's GPU compiler on a machine without a GPU. JAX's CUDA plug-in is all that it needs."""

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import AbstractMesh, Mesh

from freqjax.errors import InputError

MEMORY_BYTES = 80 * 10**9

# NVIDIA's figures for the H100 SXM, and the limits of its compute capability.
_DESCRIPTION = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }}
  clock_rate_ghz: 1.98
  core_count: 132
  fpus_per_core: 128
  device_memory_size: {MEMORY_BYTES}
  memory_bandwidth: {3350 * 10**9}
  l2_cache_size: {50 * 2**20}
  shared_memory_per_core: {228 * 2**10}
  shared_memory_per_block: {48 * 2**10}
  shared_memory_per_block_optin: {227 * 2**10}
  registers_per_core_limit: {2**16}
  registers_per_block_limit: {2**16}
  threads_per_warp: 32
  threads_per_core_limit: 2048
  threads_per_block_limit: 1024
  block_dim_limit_x: {2**31 - 1}
  block_dim_limit_y: {2**16 - 1}
  block_dim_limit_z: {2**16 - 1}
}}
"""


def make_mesh(like: AbstractMesh) -> Mesh | None:
    """H100s that can be compiled for, but run nothing. None if the plug-in is not installed."""
    try:
        topology = topologies.get_topology_desc(
            platform="cuda", target_config=_DESCRIPTION, topology=f"1x1x{like.size}"
        )
    except NotImplementedError:
        return None
    devices = np.reshape(topology.devices, like.axis_sizes)
    return Mesh(devices, like.axis_names, axis_types=like.axis_types)


def compile_program(traced: jax.stages.Traced) -> jax.stages.Compiled:
    """Compiles what was traced on such a mesh. Nothing is autotuned."""
    options = {}
    if jax.__version_info__ >= (0, 12):
        # Only a card can give a fused convolution its cuDNN kernel. Here it would be a plain loop.
        options["xla_gpu_experimental_enable_conv_fusion"] = False
    try:
        return traced.lower().compile(options)
    except jax.errors.JaxRuntimeError as error:
        if "Couldn't find output tile sizes" not in str(error):
            raise
        raise InputError(
            f"Without a GPU to tune on, jax {jax.__version__} cannot tile a matmul of this config. "
            "A real card may fail too. Use jax 0.12 or newer, which needs Python 3.12, or set "
            "XLA_FLAGS=--xla_gpu_enable_triton_gemm=false here and in training."
        ) from error
