"""Run by latency.py in a new process: import a framework, get one result, then time launches."""

import importlib
import json
import resource
import sys
import time

started = time.perf_counter()
wp = importlib.import_module(sys.argv[1])
device = sys.argv[2]


@wp.kernel
def scale(a: float, x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


x = wp.array([1.0, 2.0], dtype=float, device=device)
y = wp.zeros(2, dtype=float, device=device)
wp.launch(scale, dim=2, inputs=[3.0, x, y], device=device)
if y.numpy().tolist() != [3.0, 6.0]:
    sys.exit(f"wrong result: {y.numpy()}")
cold = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

costs = []
for _ in range(9):
    started = time.perf_counter()
    for _ in range(2000):
        wp.launch(scale, dim=2, inputs=[3.0, x, y], device=device)
    wp.synchronize()
    costs.append((time.perf_counter() - started) / 2000 * 1e6)
print(json.dumps([cold, peak, sorted(costs)[4]]))
