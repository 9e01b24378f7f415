"""What a program that XLA compiled for a GPU will do, read from its scheduled HLO."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) \([^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"%(\S+) = (.*?) ([a-z][a-z-]*)\((.*?)\)(.*)")
_ARRAY = re.compile(r"[a-z]+(\d*)\w*\[([\d,]*)\]")
_COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "reduce-scatter", "collective-permute")
_BOOKKEEPING = (
    *("parameter", "constant", "tuple", "get-tuple-element"),
    *("bitcast", "opt-barrier", "after-all"),
)


class _Instruction(NamedTuple):
    shape: str
    opcode: str
    operands: list[str]
    attributes: str

    @property
    def arrays(self) -> list[tuple[int, int]]:
        """The elements of each result, and the bits of one."""
        return [
            (math.prod(int(side) for side in sides.split(",") if side), int(bits or 8))
            for bits, sides in _ARRAY.findall(self.shape)
        ]

    @property
    def bytes(self) -> int:
        return sum(elements * bits // 8 for elements, bits in self.arrays)

    def callees(self, *keys: str) -> list[str]:
        return re.findall(rf"\b(?:{'|'.join(keys)})=%([\w.-]+)", self.attributes)


_Computation = dict[str, _Instruction]


@dataclasses.dataclass
class Counts:
    """For one device. A loop counts as often as it runs, or once if the data decides that.

    Attributes:
        launches: Kernels, copies and library calls. A sort is one.
        waiting_loops: Loops whose length depends on the data. The host waits at each pass.
        collectives: How many there are of each kind.
        traffic_bytes: Each launch's operands and results, or the parts that it slices or updates.
    """

    launches: int = 0
    waiting_loops: int = 0
    collectives: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    traffic_bytes: float = 0

    @classmethod
    def of(cls, text: str) -> Self:
        """From a compiled program's `as_text()`."""
        module = {
            name: {
                result: _Instruction(shape, opcode, re.findall(r"%([\w.-]+)", operands), rest)
                for result, shape, opcode, operands, rest in _INSTRUCTION.findall(body)
            }
            for name, body in _COMPUTATION.findall(text)
        }
        counts = cls()
        counts._add(module, re.findall(r"^ENTRY %(\S+)", text, re.MULTILINE)[0], 1)
        return counts

    def _add(self, module: dict[str, _Computation], name: str, repeats: int) -> None:
        for instruction in module[name].values():
            opcode = instruction.opcode.removesuffix("-start")
            if opcode == "while":
                trips = re.findall(r'known_trip_count":\{"n":"(\d+)', instruction.attributes)
                self.waiting_loops += 0 if trips else repeats
                for callee in instruction.callees("body", *([] if trips else ["condition"])):
                    self._add(module, callee, repeats * int(trips[0] if trips else 1))
            elif opcode in ("call", "async"):
                self._add(module, instruction.callees("to_apply", "calls")[0], repeats)
            elif opcode in _COLLECTIVES:
                self.collectives[opcode] += repeats
            elif opcode not in _BOOKKEEPING and not opcode.endswith("-done"):
                self.launches += repeats
                self.traffic_bytes += repeats * sum(_traffic(instruction, module[name], module))


def _traffic(
    launch: _Instruction, scope: _Computation, module: dict[str, _Computation]
) -> Iterator[float]:
    """The bytes of each result and operand, and then less what a fusion leaves untouched."""
    fused = module[launch.callees("calls")[0]] if launch.opcode.startswith("fusion") else {}
    yield list(fused.values())[-1].bytes if fused else launch.bytes
    yield from (scope[name].bytes for name in set(launch.operands))
    shares_read: dict[str, float] = collections.defaultdict(float)
    for part in fused.values():
        if not part.operands or not (source := _parameter_behind(part.operands[0], fused)):
            continue
        if part.opcode in ("slice", "dynamic-slice", "gather"):
            shares_read[source] += part.arrays[0][0] / fused[source].arrays[0][0]
        elif part.opcode in ("dynamic-update-slice", "scatter"):  # These work in place.
            update = fused[part.operands[2 if part.opcode == "scatter" else 1]]
            yield min(update.bytes, part.bytes) - 2 * part.bytes
    yield from (fused[name].bytes * min(share - 1, 0) for name, share in shares_read.items())


def _parameter_behind(name: str, fused: _Computation) -> str | None:
    while fused[name].opcode in ("bitcast", "convert"):
        name = fused[name].operands[0]
    return name if fused[name].opcode == "parameter" else None
