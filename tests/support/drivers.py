"""Fixtures that give a test a GPU, fake or real, whose driver calls it can count and fail."""

import collections
import contextlib
import functools
import gc

import pytest

import ripstop as wp
from ripstop.base.settings import settings_changed
from ripstop.device import registry
from ripstop.device.cuda import device as cuda_device
from ripstop.device.cuda import driver

RESOURCES = {
    "memory": (("cuMemAlloc", "cuMemAllocFromPoolAsync"), ("cuMemFree", "cuMemFreeAsync")),
    "pinned": (("cuMemHostAlloc",), ("cuMemFreeHost",)),
    "streams": (("cuStreamCreate", "cuStreamCreateWithPriority"), ("cuStreamDestroy",)),
    "events": (("cuEventCreate",), ("cuEventDestroy",)),
    "modules": (("cuModuleLoadData",), ("cuModuleUnload",)),
    "graphs": (("cuGraphInstantiate",), ("cuGraphExecDestroy",)),
}
# These take effect even when they are made to fail, as the driver's own do.
UNDOING = ("EndCapture", "PopCurrent", "CaptureMode", "Destroy", "Unload", "Free")


class Spy:
    """Wraps a driver. `fail` is asked about each call's name, and makes it fail by giving True."""

    def __init__(self, api):
        self.api, self.calls, self.fail = api, collections.Counter(), None

    def __getattr__(self, name):
        found = getattr(self.api, name)
        if not (name.startswith("cu") and name[2].isupper()) or name == "cuGetErrorString":
            return found

        def call(*args):
            if self.fail is not None and self.fail(name):
                if any(word in name for word in UNDOING):
                    found(*args)
                return (self.api.CUresult.CUDA_ERROR_UNKNOWN,)
            result = found(*args)
            self.calls[name] += not result[0]
            return result

        return call

    def live(self):
        """How many of each resource have been made and not released, once all work is done."""
        for _ in range(3):
            gc.collect()
            wp.synchronize()
        counts = {
            kind: sum(map(self.calls.__getitem__, made)) - sum(map(self.calls.__getitem__, freed))
            for kind, (made, freed) in RESOURCES.items()
        }
        counts["events"] -= len(wp.get_device("cuda:0").reclaimer._spare_events)
        return counts


@contextlib.contextmanager
def fake_gpus(count=1):
    """Makes fake GPUs the only ones, and the first of them the default device."""
    from support.fake_driver import FakeDriver

    gc.collect()  # The finalisers of real objects must not reach the fake.
    fake, real = FakeDriver(count), list(cuda_device.started)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "api", Spy(fake))
        patch.setattr(driver, "why_unavailable", functools.cache(driver.start))
        patch.setattr(registry, "_by_name", {"cpu": wp.get_device("cpu")})
        patch.setattr(registry.default_device, "shared", None)
        for each in real:
            patch.setattr(each.reclaimer, "run", lambda: None)
        cuda_device.started.clear()
        settings_changed()
        try:
            yield fake
            wp.synchronize()
            assert fake.violations == []
        finally:
            for each in cuda_device.started:
                each.reclaimer.run = lambda: None
            cuda_device.started[:] = real
            settings_changed()


@pytest.fixture
def fake():
    """The fake driver, with its GPU as the default device."""
    with fake_gpus() as api:
        yield api


@contextlib.contextmanager
def _target(name):
    if name == "fake":
        with fake_gpus():
            yield wp.get_device()
        return
    with pytest.MonkeyPatch.context() as patch, wp.ScopedDevice(name) as device:
        if device.is_cuda:
            patch.setattr(driver, "api", Spy(driver.api))
        yield device
        wp.synchronize()


_GPUS = ["fake", pytest.param("cuda:0", marks=pytest.mark.gpu)]


@pytest.fixture(params=_GPUS)
def gpu(request):
    """A fake GPU and then a real one, as the default device. `driver.api` is a Spy."""
    with _target(request.param) as device:
        yield device


@pytest.fixture(params=["cpu", *_GPUS])
def any_device(request):
    """The CPU, then a fake GPU and a real one. Only copies and fills have effects on them all."""
    with _target(request.param) as device:
        yield device
