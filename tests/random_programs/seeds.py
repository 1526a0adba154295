"""Feeds seeds from Hypothesis to a test: a fixed few, or as many as fit in RIPSTOP_FUZZ_SECONDS."""

import itertools
import os
import time

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import seed as with_seed
from hypothesis import strategies as st


def for_seeds(test, count):
    seconds = float(os.environ.get("RIPSTOP_FUZZ_SECONDS", 0))
    deadline, salt = time.monotonic() + seconds, os.environ.get("RIPSTOP_FUZZ_SEED", "")
    salt += os.environ.get("PYTEST_XDIST_WORKER", "") if seconds else ""
    started = set()
    for batch in itertools.count():

        @with_seed(batch)
        @settings(
            max_examples=count,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        # Hypothesis mixes constants from the source into integers, so those change with any edit.
        @given(st.randoms(use_true_random=True), st.just(batch))
        def run(random, batch):
            seed = f"{salt}/{batch}/{random.getrandbits(32)}"
            if not seconds or time.monotonic() < deadline or seed in started:
                started.add(seed)  # Hypothesis runs a failure again.
                test(seed)

        run()
        if time.monotonic() >= deadline:
            return
