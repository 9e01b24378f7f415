"""Every op, module and training step that is timed."""

from benchmarks import correspondence, detector, instance, semantic

CASES = semantic.CASES | instance.CASES | correspondence.CASES
STEPS = detector.STEPS
