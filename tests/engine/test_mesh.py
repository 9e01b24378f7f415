"""Meshes of mock devices with the topologies of real pods."""

import dataclasses
import itertools
import math

import jax
import numpy as np
import pytest

from freqjax import engine

TPUS = {
    "v4-8": ("TPU v4", (2, 2, 1)),
    "v4-128": ("TPU v4", (4, 4, 4)),
    "v5e-8": ("TPU v5 lite", (2, 4, 1)),
    "v5e-32": ("TPU v5 lite", (4, 8, 1)),
    "v5e-256": ("TPU v5 lite", (16, 16, 1)),
    "v5p-16": ("TPU v5", (2, 2, 2)),
    "v5p-128": ("TPU v5", (4, 4, 4)),
    "v5p-384": ("TPU v5", (4, 4, 12)),
    "v5p-640": ("TPU v5", (4, 4, 20)),
    "v6e-16": ("TPU v6 lite", (4, 4, 1)),
    "v6e-256": ("TPU v6 lite", (16, 16, 1)),
}


@dataclasses.dataclass(frozen=True)
class Device:
    id: int
    slice_index: int
    process_index: int
    platform: str = "gpu"
    device_kind: str = "NVIDIA H100"
    coords: tuple[int, ...] = ()
    core_on_chip: int = 0


def tpus(name, slices=1):
    """A host has 2 x 2 chips."""
    kind, topology = TPUS[name]
    devices, hosts = [], {}
    for index, x, y, z in np.ndindex(slices, *topology):
        host = hosts.setdefault((index, x // 2, y // 2, z), len(hosts))
        devices.append(Device(len(devices), index, host, "tpu", kind, (x, y, z)))
    return sorted(devices, key=lambda device: device.process_index)


def gpus(slice_of_each):
    return [Device(n, index, n) for n, index in enumerate(slice_of_each)]


@pytest.fixture
def arrange(monkeypatch):
    def arrange(devices, fsdp):
        monkeypatch.setattr(jax, "devices", lambda: devices)
        monkeypatch.setattr(jax, "device_count", lambda: len(devices))
        grid = engine.make_mesh(fsdp).devices
        assert grid.shape == (len(devices) // fsdp, fsdp)
        assert set(grid.flat) == set(devices)
        return grid

    return arrange


def slices_in_each_group(grid):
    return {len({device.slice_index for device in group}) for group in grid}


@pytest.mark.parametrize(("name", "slices"), list(itertools.product(TPUS, (1, 2, 3))))
def test_fsdp_stays_within_a_tpu_slice_that_can_hold_it(arrange, name, slices):
    devices, chips = tpus(name, slices), math.prod(TPUS[name][1])
    for fsdp in (1, 2, min(8, chips), chips):
        assert slices_in_each_group(arrange(devices, fsdp)) == {1}
    assert slices_in_each_group(arrange(devices, len(devices))) == {slices}


@pytest.mark.parametrize("name", ["v4-128", "v5p-128", "v6e-16", "v6e-256"])
def test_the_chips_of_an_fsdp_group_are_neighbours(arrange, name):
    for group in arrange(tpus(name), 8):
        assert np.prod(np.ptp([device.coords for device in group], axis=0) + 1) == 8


@pytest.mark.parametrize(("fsdp", "nodes"), [(1, 1), (2, 1), (8, 1), (12, 3), (16, 2), (48, 6)])
def test_gpu_nodes_are_slices_however_tasks_are_dealt_to_them(arrange, fsdp, nodes):
    for dealt in (np.arange(48) // 8, np.arange(48) % 6):
        assert slices_in_each_group(arrange(gpus(dealt.tolist()), fsdp)) == {nodes}


def test_nodes_may_have_different_numbers_of_gpus(arrange):
    assert slices_in_each_group(arrange(gpus([0, 1, 0, 1, 0, 0]), 2)) == {1}
