"""Runs one platform's formulations on another's device, to test or to time them."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

import freqjax.ops.xla  # noqa: F401  It must find the real platform, so it loads before any mock.

PLATFORMS = ("cpu", "cuda", "tpu")


def own_platform() -> str:
    """That of the device which JAX found."""
    return jax.default_backend().replace("gpu", "cuda")


@contextlib.contextmanager
def formulations_of(platform: str) -> Iterator[None]:
    """Whatever is traced inside takes the branches that `platform` would."""

    def choose(*arguments: Any, default: Callable[..., Any], **branches: Any) -> Any:
        return branches.get(platform, default)(*arguments)

    jax.clear_caches()
    with mock.patch.object(jax.lax, "platform_dependent", choose):
        yield
    jax.clear_caches()
