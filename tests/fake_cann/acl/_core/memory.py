"""The address space: blocks of device and pinned memory, and who is still using which bytes."""

import bisect
import ctypes
import threading
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import codes
from .checks import Check, flag, refusal

if TYPE_CHECKING:
    from .stream import Stream

JUNK = 0x7B  # huge as a float16, a float32 or an index, and true as a mask
ALIGNMENT = 64
# Not mapped in this process, so reading a device pointer crashes as it does beside a card.
DEVICE_ADDRESSES = range(0x1240_0000_0000, 0x2240_0000_0000)
QUARANTINE_BYTES = 128 << 20
QUARANTINE_BLOCKS = 1024


def padded(size: int) -> int:
    return -(-size // 32) * 32 + 32


def host_bytes(address: int, size: int) -> np.ndarray:
    return np.frombuffer((ctypes.c_ubyte * size).from_address(address), np.uint8)


class Use(NamedTuple):
    """A queued task's claim on some bytes. It lasts until the host has seen the task finish."""

    stream: "Stream"
    task: int
    start: int
    end: int
    writes: bool


class Block:
    """One allocation. `kind` is "device", "pinned", or "ordinary" for the program's own memory."""

    def __init__(self, kind: str, address: int, size: int, data: np.ndarray, device: int = -1):
        self.kind, self.address, self.size, self.device = kind, address, size, device
        self.freed = False
        self.uses: list[Use] = []
        self.zeroed: dict[int, int] = {}  # start: end, kept only while nothing is computed
        self._data = data
        self._touched = len(data) if kind == "ordinary" else 0
        self._lock = threading.Lock()

    def view(self, start: int, end: int) -> np.ndarray:
        """Junk is filled in on first sight, so a large buffer costs only what is used of it."""
        if end > self._touched:
            with self._lock:
                self._data[self._touched : end] = JUNK
                self._touched = max(self._touched, end)
        return self._data[start:end]

    def spoil(self) -> None:
        self.freed = True
        self._touched = 0
        if self.address in DEVICE_ADDRESSES:
            self._data = np.empty_like(self._data)
        else:
            self.view(0, self.size)

    def open_uses(self) -> list[Use]:
        return [use for use in self.uses if use.task > use.stream.confirmed]

    def claim(self, use: Use) -> None:
        with self._lock:
            self.uses = [*self.open_uses(), use]


class Span(NamedTuple):
    """The bytes that one call or task reads or writes."""

    block: Block
    start: int
    end: int
    writes: bool = False

    @property
    def address(self) -> int:
        return self.block.address + self.start

    @property
    def size(self) -> int:
        return self.end - self.start

    def view(self) -> np.ndarray:
        return self.block.view(self.start, self.end)

    def resized(self, size: int) -> "Span":
        return Span(self.block, self.start, self.start + size, self.writes)

    def conflicts(self) -> list[Use]:
        return [
            use
            for use in self.block.uses
            if use.task > use.stream.confirmed
            and (self.writes or use.writes)
            and use.start < self.end
            and self.start < use.end
        ]

    def check_unused(self, by: str) -> None:
        if self.conflicts():
            flag(Check.DATA_RACE, f"{by} touches {self.address:#x} before its stream is waited for")


class Memory:
    def __init__(self) -> None:
        # Sorted by address and replaced whole, so that look-ups need no lock.
        self._index: tuple[list[int], list[Block]] = ([], [])
        self._quarantine: deque[Block] = deque()
        self._next_device_address = DEVICE_ADDRESSES.start
        self._lock = threading.Lock()

    def allocate_on_card(self, size: int, device: int) -> Block:
        with self._lock:
            address = self._next_device_address
            self._next_device_address += -(-padded(size) // 512) * 512
            return self._add(Block("device", address, size, np.empty(size, np.uint8), device))

    def allocate_on_host(self, kind: str, size: int, device: int = -1, skew: int = 0) -> Block:
        raw = np.empty(padded(size) + 2 * ALIGNMENT, np.uint8)
        data = raw[-raw.ctypes.data % ALIGNMENT + skew :][:size]
        block = Block(kind, data.ctypes.data, size, data, device)
        block.view(0, size)
        with self._lock:
            return self._add(block)

    def free(self, block: Block) -> None:
        """A freed block stays known for a while, so that a late use is named and reads junk."""
        block.spoil()
        with self._lock:
            self._quarantine.append(block)
            held = sum(old.size for old in self._quarantine)
            while len(self._quarantine) > 1 and (
                held > QUARANTINE_BYTES or len(self._quarantine) > QUARANTINE_BLOCKS
            ):
                oldest = self._quarantine.popleft()
                held -= oldest.size
                self._publish([kept for kept in self._index[1] if kept is not oldest])

    def live(self) -> list[Block]:
        return [block for block in self._index[1] if not block.freed]

    def block_at(self, address: int) -> Block | None:
        starts, blocks = self._index
        position = bisect.bisect_right(starts, address) - 1
        if position >= 0 and address < starts[position] + blocks[position].size:
            return blocks[position]
        return None

    def span(self, address: int, size: int, writes: bool = False) -> Span:
        if address <= 0 or size < 0:
            raise refusal(Check.BAD_ARGUMENT, codes.INVALID_PARAM, "null pointer or negative size")
        block = self.block_at(address)
        if block is None and address not in DEVICE_ADDRESSES:
            return Span(
                Block("ordinary", address, size, host_bytes(address, size)), 0, size, writes
            )
        if block is None or block.freed:
            message = f"{address:#x} is freed, or was never allocated"
            raise refusal(Check.USE_AFTER_FREE, codes.RT_PARAM_INVALID, message)
        start = address - block.address
        if start + size > block.size:
            message = f"{size} bytes at offset {start} do not fit a block of {block.size}"
            raise refusal(Check.OUT_OF_BOUNDS, codes.RT_PARAM_INVALID, message)
        return Span(block, start, start + size, writes)

    def read(self, span: Span) -> np.ndarray:
        """Reads as a kernel does: past the end of the block if told to."""
        data = span.view()
        return np.pad(data, (0, span.size - len(data)), constant_values=JUNK)

    def write(self, span: Span, data: np.ndarray) -> None:
        """Writes as a kernel does: past the end of the block, into its neighbours on the card."""
        overruns = span.start + len(data) > span.block.size and span.address in DEVICE_ADDRESSES
        for block in self.live() if overruns else [span.block]:
            offset = span.address - block.address
            start, end = max(offset, 0), min(offset + len(data), block.size)
            if start < end:
                block.view(start, end)[:] = data[start - offset : end - offset]

    def _add(self, block: Block) -> Block:
        self._publish(sorted([*self._index[1], block], key=lambda each: each.address))
        return block

    def _publish(self, blocks: list[Block]) -> None:
        self._index = ([block.address for block in blocks], blocks)
