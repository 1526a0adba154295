"""Pi from random points in a square: random numbers and atomics.

ripstop run examples/monte_carlo_pi.py
"""

import warp as wp

THREADS = 4096
POINTS = 250


@wp.kernel
def count_hits(seed: int, points: int, hits: wp.array(dtype=int)):
    state = wp.rand_init(seed, wp.tid())
    inside = int(0)
    for _ in range(points):
        x = wp.randf(state)
        y = wp.randf(state)
        if x * x + y * y < 1.0:
            inside += 1
    wp.atomic_add(hits, 0, inside)


def main():
    hits = wp.zeros(1, dtype=int)
    wp.launch(count_hits, dim=THREADS, inputs=[42, POINTS, hits])
    total = THREADS * POINTS
    print(f"pi is about {4 * int(hits.numpy()[0]) / total:.4f}, from {total:,} points")


if __name__ == "__main__":
    main()
