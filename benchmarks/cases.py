"""Every op, module and training step that is timed."""

from benchmarks import detector, instance, semantic

CASES = semantic.CASES | instance.CASES
STEPS = detector.STEPS
