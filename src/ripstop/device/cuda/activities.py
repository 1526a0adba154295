"""Timing each launch, copy and fill on a GPU with a pair of events."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ripstop.device.cuda.events import Event
from ripstop.device.cuda.streams import Stream

TIMING_KERNEL = 1
TIMING_KERNEL_BUILTIN = 2
TIMING_MEMCPY = 4
TIMING_MEMSET = 8
TIMING_GRAPH = 16
TIMING_ALL = 0xFFFFFFFF


class Activity(NamedTuple):
    """One piece of work, between two events."""

    name: str
    kind: int
    start: Event
    end: Event


class Recorder:
    """Collects the activities whose TIMING_ flags are in `kinds`, while a device lists it."""

    def __init__(self, kinds: int) -> None:
        self.kinds = kinds
        self.activities: list[Activity] = []


@contextlib.contextmanager
def timed(stream: Stream, kind: int, name: str) -> Iterator[None]:
    """Times the work queued in this block, for the recorders that want it."""
    watchers = stream.device.watched
    recorders = [each for each in watchers if isinstance(each, Recorder) and each.kinds & kind]
    if not recorders or stream.is_capturing:
        yield
        return
    start, end = (Event(stream.device, enable_timing=True) for _ in range(2))
    stream.record_event(start)
    yield
    stream.record_event(end)
    for recorder in recorders:
        recorder.activities.append(Activity(name, kind, start, end))
