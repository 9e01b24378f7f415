"""XLA flags that shorten compilation, where tiny models spend most of their time."""

import jax

QUICK_COMPILER = "--xla_backend_optimization_level=0"
if jax.__version_info__ < (0, 11):  # The older code generator is quicker still.
    QUICK_COMPILER += " --xla_cpu_use_fusion_emitters=false"
