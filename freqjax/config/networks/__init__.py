"""From the `model` section of a config to a network."""
