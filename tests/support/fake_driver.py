"""A stand-in for `cuda.bindings.driver` that needs no GPU.

Memory is the host's. Copies and fills happen at once and kernels never run, but work counts as
finished only when the host has waited for it. Each stream carries a vector clock, so `violations`
lists every free or unload that is not ordered after each use of what it releases.
"""

import ctypes
import itertools
import struct
from types import SimpleNamespace

from cuda.bindings import driver as real

R = real.CUresult
OK = (R.CUDA_SUCCESS,)
MEMORY = 1 << 28
ATTRIBUTES = {"COMPUTE_CAPABILITY_MAJOR": 9, "COMPUTE_CAPABILITY_MINOR": 0}
ATTRIBUTES |= {"MULTIPROCESSOR_COUNT": 4, "NUM_REGS": 16, "MAX_THREADS_PER_BLOCK": 1024}


def ok(*outputs):
    return (*OK, *outputs)


def merge(clock, other):
    for stream, time in other.items():
        clock[stream] = max(clock.get(stream, 0), time)


class FakeDriver:
    def __init__(self, devices=1):
        self.devices, self.version = devices, 13000
        self.violations = []
        self.fault_in_next_launch = False
        self.numbers = itertools.count(0x1000)
        self.streams, self.events, self.graphs, self.blocks, self.functions = {}, {}, {}, {}, {}
        self.uses, self.finished, self.conditions, self.access = {}, {}, {}, {}
        self.context, self.pushed, self.threshold, self.used_high = 0, [], 0, 0
        self.streams[0] = self.streams[1] = SimpleNamespace(
            clock={}, graph=None, flags=0, priority=0
        )

    def __getattr__(self, name):
        if name.startswith("cu") and name[2].isupper():
            raise AttributeError(f"the fake driver has no {name}")
        return getattr(real, name)

    def add(self, table, **fields):
        number = next(self.numbers)
        table[number] = SimpleNamespace(**fields)
        return number

    def queue(self, handle, action, touched=()):
        stream = self.streams[int(handle)]
        if stream.graph is not None:
            stream.frontier = [next(self.numbers)]
            stream.graph.steps.append((action, touched))
            stream.graph.unjoined.add(int(handle))
            return OK
        stream.clock[int(handle)] = next(self.numbers)
        self.perform(stream, action, touched)
        return OK

    def perform(self, stream, action, touched):
        for resource in touched:
            if resource not in self.uses:
                self.violations.append(f"{resource:#x} is used after its release")
            merge(self.uses.get(resource, {}), stream.clock)
        action(stream)

    def replay(self, graph, stream):
        for step in graph.steps:
            self.perform(stream, *step)

    def blocks_at(self, *addresses):
        return [p for p, b in self.blocks.items() if any(p <= a < p + b.size for a in addresses)]

    def is_after(self, clock, uses):
        known = dict(self.finished)
        merge(known, clock)
        return all(known.get(stream, 0) >= time for stream, time in uses.items())

    def release(self, resource, clock):
        if not self.is_after(clock, self.uses.pop(resource)):
            self.violations.append(f"{resource:#x} is released while work may use it")
        self.blocks.pop(resource, None)
        return OK

    def wait(self, clock, graph):
        if graph is not None:
            graph.spoilt = True
            return (R.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,)
        merge(self.finished, clock)
        return OK

    def query(self, clock, graph):
        if graph is not None:
            return self.wait(clock, graph)
        return OK if self.is_after({}, clock) else (R.CUDA_ERROR_NOT_READY,)

    def used(self, pooled=None):
        return sum(b.size for b in self.blocks.values() if pooled in (None, b.pooled))

    # Devices and contexts

    def cuInit(self, flags):
        return OK

    def cuGetErrorString(self, status):
        return ok(b"refused by the fake driver")

    def cuDriverGetVersion(self):
        return ok(self.version)

    def cuDeviceGetCount(self):
        return ok(self.devices)

    def cuDeviceGet(self, ordinal):
        return ok(ordinal)

    def cuDeviceGetName(self, length, device):
        return ok(b"Fake GPU\0 ")

    def cuDeviceGetUuid(self, device):
        return ok(SimpleNamespace(bytes=bytes([device]) * 16))

    def cuDeviceTotalMem(self, device):
        return ok(MEMORY)

    def cuDeviceGetAttribute(self, which, of):
        return ok(ATTRIBUTES.get(which.name.partition("ATTRIBUTE_")[2], 1))

    cuFuncGetAttribute = cuDeviceGetAttribute

    def cuDevicePrimaryCtxRetain(self, device):
        return ok(100 + device)

    def cuCtxSetCurrent(self, context):
        self.context = context
        return OK

    def cuCtxGetCurrent(self):
        return ok(self.context)

    def cuCtxPushCurrent(self, context):
        self.pushed.append(self.context)
        return self.cuCtxSetCurrent(context)

    def cuCtxPopCurrent(self):
        popped, self.context = self.context, self.pushed.pop()
        return ok(popped)

    def cuCtxSynchronize(self):
        return max(self.wait(s.clock, s.graph) for s in list(self.streams.values()))

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return ok(mode)

    def cuDeviceCanAccessPeer(self, device, peer):
        return ok(1)

    def cuCtxEnablePeerAccess(self, peer, flags):
        before, self.access[self.context, peer] = self.access.get((self.context, peer)), True
        return (R.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,) if before else OK

    def cuCtxDisablePeerAccess(self, peer):
        before = self.access.pop((self.context, peer), False)
        return OK if before else (R.CUDA_ERROR_PEER_ACCESS_NOT_ENABLED,)

    # Memory

    def cuMemAlloc(self, size, pooled=False):
        if self.used() + size > MEMORY:
            return (R.CUDA_ERROR_OUT_OF_MEMORY, None)
        buffer = ctypes.create_string_buffer(size + 256)
        ptr = -(-ctypes.addressof(buffer) // 256) * 256
        self.blocks[ptr] = SimpleNamespace(buffer=buffer, size=size, pooled=pooled)
        self.uses[ptr] = {}
        self.used_high = max(self.used_high, self.used(True))
        return ok(ptr)

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        if self.streams[int(stream)].graph is not None:
            self.violations.append("an allocation became a node of a graph")
        return self.cuMemAlloc(size, pooled=True)

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemHostGetDevicePointer(self, ptr, flags):
        return ok(ptr)

    def cuMemFree(self, ptr):
        return self.release(ptr, {})

    cuMemFreeHost = cuMemFree

    def cuMemFreeAsync(self, ptr, handle):
        stream = self.streams[int(handle)]
        if stream.graph is not None:
            self.violations.append("a free became a node of a graph")
        return self.release(ptr, stream.clock)

    def cuMemGetInfo(self):
        return ok(MEMORY - self.used(), MEMORY)

    def cuDeviceGetDefaultMemPool(self, device):
        return ok(200 + device)

    def cuMemPoolGetAttribute(self, pool, which):
        values = {"THRESHOLD": self.threshold, "CURRENT": self.used(True), "HIGH": self.used_high}
        return ok(values[which.name.rpartition("_")[2]])

    def cuMemPoolSetAttribute(self, pool, which, value):
        self.threshold = int(value)
        return OK

    def cuMemPoolTrimTo(self, pool, size):
        return OK

    def cuMemPoolGetAccess(self, pool, location):
        return ok(self.access.get((pool, location.id), 0))

    def cuMemPoolSetAccess(self, pool, changes, count):
        self.access[pool, changes[0].location.id] = int(changes[0].flags)
        return OK

    def cuMemsetD8Async(self, ptr, value, size, stream):
        return self.queue(stream, lambda _: ctypes.memset(ptr, value, size), self.blocks_at(ptr))

    def cuMemcpyAsync(self, to, source, size, stream):
        touched = self.blocks_at(to, source) if isinstance(source, int) else self.blocks_at(to)
        return self.queue(stream, lambda _: ctypes.memmove(to, source, size), touched)

    cuMemcpyHtoDAsync = cuMemcpyAsync

    # Streams and events

    def cuStreamCreateWithPriority(self, flags, priority=0):
        return ok(self.add(self.streams, clock={}, graph=None, flags=flags, priority=priority))

    cuStreamCreate = cuStreamCreateWithPriority

    def cuStreamDestroy(self, handle):
        self.streams[-next(self.numbers)] = self.streams.pop(int(handle))
        return OK

    def cuStreamGetFlags(self, handle):
        return ok(int(self.streams[int(handle)].flags))

    def cuStreamGetPriority(self, handle):
        return ok(self.streams[int(handle)].priority)

    def cuStreamSynchronize(self, handle):
        return self.wait(self.streams[int(handle)].clock, self.streams[int(handle)].graph)

    def cuStreamQuery(self, handle):
        return self.query(self.streams[int(handle)].clock, self.streams[int(handle)].graph)

    def cuEventCreate(self, flags):
        return ok(self.add(self.events, clock={}, graph=None, covers=set()))

    def cuEventDestroy(self, handle):
        del self.events[int(handle)]
        return OK

    def cuEventRecord(self, handle, stream):
        event, on = self.events[int(handle)], self.streams[int(stream)]
        event.clock, event.graph, event.covers = dict(on.clock), on.graph, {int(stream)}
        return OK

    def cuEventRecordWithFlags(self, handle, stream, flags):
        return self.queue(stream, lambda on: merge(self.events[int(handle)].clock, on.clock))

    def cuStreamWaitEvent(self, handle, event, flags):
        stream, event = self.streams[int(handle)], self.events[int(event)]
        if flags:
            return self.queue(handle, lambda on: merge(on.clock, event.clock))
        if stream.graph is not None and stream.graph is not event.graph:
            stream.graph.spoilt = True
            return (R.CUDA_ERROR_STREAM_CAPTURE_ISOLATION,)
        if event.graph is None:
            merge(stream.clock, event.clock)
        else:
            stream.graph, stream.frontier = event.graph, []
            event.graph.unjoined -= event.covers
            event.graph.unjoined.add(int(handle))
        return OK

    def cuEventSynchronize(self, handle):
        return self.wait(self.events[int(handle)].clock, self.events[int(handle)].graph)

    def cuEventQuery(self, handle):
        return self.query(self.events[int(handle)].clock, self.events[int(handle)].graph)

    def cuEventElapsedTime(self, start, end):
        times = [max(self.events[int(each)].clock.values(), default=0) for each in (start, end)]
        return ok(float(times[1] - times[0]))

    # Kernels

    def cuModuleLoadData(self, image):
        module = next(self.numbers)
        self.uses[module] = {}
        return ok(module)

    def cuModuleUnload(self, module):
        return self.release(module, {})

    def cuModuleGetFunction(self, module, name):
        return ok(self.add(self.functions, module=module, name=name))

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, function, size, shared):
        return ok(2048 // size)

    def cuOccupancyMaxPotentialBlockSize(self, function, callback, shared, limit):
        return ok(8, 1024)

    def cuLaunchKernel(self, function, *rest):
        stream, params = rest[7:9]
        if self.functions[function].name == b"set_condition":
            handle, condition, stop = params[0]

            def set_condition(_):
                stopped = stop and ctypes.c_int.from_address(stop).value
                self.conditions[handle] = ctypes.c_int.from_address(condition).value and not stopped

            return self.queue(stream, set_condition, self.blocks_at(condition))
        # The header ends with the program and the fault claim. Test kernels take an array first.
        data = ctypes.string_at(ctypes.c_void_p.from_address(params).value, 64)
        program, claim, first = struct.unpack_from("<iQQ", data, 44)
        faults, self.fault_in_next_launch = self.fault_in_next_launch, False
        touched = [self.functions[function].module, *self.blocks_at(first)]
        return self.queue(stream, lambda _: faults and self.report(claim, program), touched)

    def report(self, claim, program):
        """Does what emit/cuda.h does for a fault at the first site, with index 7 and length 4."""
        claimed, record = struct.unpack("<QQ", ctypes.string_at(claim, 16))
        if not claimed:
            ctypes.memset(claim, 1, 1)
            ctypes.memmove(record, struct.pack("<qQQ4iii", 0, 7, 4, 0, 0, 0, 0, program, 1), 48)

    # Graphs

    def new_graph(self):
        number = self.add(self.graphs, steps=[], spoilt=False, unjoined=set())
        self.graphs[number].number = number
        return number

    def cuStreamBeginCapture(self, stream, mode):
        return self.cuStreamBeginCaptureToGraph(stream, self.new_graph())

    def cuStreamBeginCaptureToGraph(self, handle, graph, *rest):
        stream = self.streams[int(handle)]
        if stream.graph is not None:
            return (R.CUDA_ERROR_ILLEGAL_STATE,)
        stream.graph, stream.frontier = self.graphs[int(graph)], []
        return OK

    def cuStreamEndCapture(self, handle):
        graph = self.streams[int(handle)].graph
        for each in (*self.streams.values(), *self.events.values()):
            if each.graph is graph:
                each.graph = None
        if graph.spoilt:
            return (R.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None)
        if graph.unjoined - {int(handle)}:
            return (R.CUDA_ERROR_STREAM_CAPTURE_UNJOINED, None)
        return ok(graph.number)

    def cuStreamIsCapturing(self, handle):
        return ok(int(self.streams[int(handle)].graph is not None))

    def cuStreamGetCaptureInfo(self, handle):
        stream = self.streams[int(handle)]
        return ok(1, 1, stream.graph.number, stream.frontier, None, len(stream.frontier))

    def cuStreamUpdateCaptureDependencies(self, handle, nodes, edges, count, flags):
        self.streams[int(handle)].frontier = nodes
        return OK

    def cuGraphConditionalHandleCreate(self, graph, context, default, flags):
        return ok(next(self.numbers))

    def CUgraphNodeParams(self):
        return SimpleNamespace(conditional=SimpleNamespace())

    def cuGraphAddNode(self, graph, nodes, edges, count, params):
        node = params.conditional
        node.phGraph_out = [self.new_graph() for _ in range(node.size)]
        bodies = [self.graphs[each] for each in node.phGraph_out]

        def run(stream):
            if node.type.name.endswith("WHILE"):
                while self.conditions[node.handle]:
                    self.replay(bodies[0], stream)
            else:
                for body in bodies[:1] if self.conditions[node.handle] else bodies[1:]:
                    self.replay(body, stream)

        self.graphs[graph].steps.append((run, ()))
        return ok(next(self.numbers))

    def cuGraphAddChildGraphNode(self, graph, nodes, count, child):
        self.graphs[graph].steps += self.graphs[child].steps
        return ok(next(self.numbers))

    def cuGraphInstantiate(self, graph, flags):
        return ok(self.add(self.graphs, steps=list(self.graphs[graph].steps)))

    def cuGraphLaunch(self, graph, stream):
        return self.queue(stream, lambda on: self.replay(self.graphs[graph], on))

    def cuGraphDestroy(self, graph):
        del self.graphs[graph]
        return OK

    cuGraphExecDestroy = cuGraphDestroy
