"""On-disk formats as TFDS builders, transforms, and the Grain pipeline."""
