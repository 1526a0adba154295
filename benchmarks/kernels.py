"""The benchmark's kernels and their inputs. Ripstop and Warp both run this very text.

Each case takes a random generator and whether it runs on a GPU, and gives the kernel, its `dim`
and its arguments, as NumPy arrays with their dtypes. The last array is the result.
"""

import numpy as np

wp = globals()["wp"]  # The loader puts one framework or the other here.
CASES = {}


def case(setup):
    CASES[setup.__name__] = setup
    return setup


def uniform(rng, *shape):
    return rng.random(shape, dtype=np.float32)


@wp.kernel
def saxpy_kernel(a: float, x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


@case
def saxpy(rng, gpu):
    n = 2**26 if gpu else 2**22
    return saxpy_kernel, n, [0.5, (uniform(rng, n), float), (uniform(rng, n), float)]


@wp.kernel
def stencil_2d_kernel(u: wp.array2d[float], out: wp.array2d[float]):
    i, j = wp.tid()
    if i == 0 or j == 0 or i == u.shape[0] - 1 or j == u.shape[1] - 1:
        return
    out[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@case
def stencil_2d(rng, gpu):
    n = 8192 if gpu else 2048
    out = np.zeros((n, n), np.float32)
    return stencil_2d_kernel, (n, n), [(uniform(rng, n, n), float), (out, float)]


@wp.kernel
def stencil_3d_kernel(u: wp.array3d[float], out: wp.array3d[float]):
    x, y, z = wp.tid()
    i = x + 1
    j = y + 1
    k = z + 1
    across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
    out[i, j, k] = 0.4 * u[i, j, k] + 0.1 * (across + u[i, j, k - 1] + u[i, j, k + 1])


@case
def stencil_3d(rng, gpu):
    n = 384 if gpu else 160
    out = np.zeros((n, n, n), np.float32)
    return stencil_3d_kernel, (n - 2,) * 3, [(uniform(rng, n, n, n), float), (out, float)]


@wp.kernel
def gather_kernel(table: wp.array[float], picks: wp.array2d[int], out: wp.array[float]):
    i = wp.tid()
    total = float(0.0)
    for k in range(8):
        total += table[picks[k, i]]
    out[i] = total


@case
def gather(rng, gpu):
    n, size = (2**23, 2**20) if gpu else (2**20, 2**16)
    picks = rng.integers(0, size, (8, n), dtype=np.int32)
    return gather_kernel, n, [(uniform(rng, size), float), (picks, int), (uniform(rng, n), float)]


@wp.kernel
def particles_kernel(dt: float, velocity: wp.array[wp.vec3], position: wp.array[wp.vec3]):
    i = wp.tid()
    velocity[i] += wp.vec3(0.0, -9.81, 0.0) * dt
    position[i] += velocity[i] * dt


@case
def particles(rng, gpu):
    n = 2**24 if gpu else 2**20
    return particles_kernel, n, [1e-3, (uniform(rng, n, 3), wp.vec3), (uniform(rng, n, 3), wp.vec3)]


@wp.kernel
def n_body_kernel(position: wp.array[wp.vec3], n: int, force: wp.array[wp.vec3]):
    i = wp.tid()
    here = position[i]
    total = wp.vec3()
    for j in range(n):
        d = position[j] - here
        squared = wp.dot(d, d) + 0.01
        total += d / (squared * wp.sqrt(squared))
    force[i] = total


@case
def n_body(rng, gpu):
    n = 65536 if gpu else 4096
    return n_body_kernel, n, [(uniform(rng, n, 3), wp.vec3), n, (uniform(rng, n, 3), wp.vec3)]


@wp.kernel
def mandelbrot_kernel(scale: float, steps: int, out: wp.array2d[int]):
    i, j = wp.tid()
    cx = float(j) * scale - 2.0
    cy = float(i) * scale - 1.25
    x = float(0.0)
    y = float(0.0)
    count = int(0)
    while count < steps and x * x + y * y < 4.0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        count += 1
    out[i, j] = count


@case
def mandelbrot(rng, gpu):
    n = 8192 if gpu else 1024
    return mandelbrot_kernel, (n, n), [2.5 / n, 200, (np.zeros((n, n), np.int32), int)]


@wp.func
def scene(p: wp.vec3):
    ball = wp.length(p - wp.vec3(-0.8, 0.0, 0.0)) - 0.7
    q = wp.abs(p - wp.vec3(0.9, -0.2, 0.0)) - wp.vec3(0.45)
    box = wp.length(wp.max(q, wp.vec3(0.0))) - 0.05
    return wp.min(wp.min(ball, box), p[1] + 0.7)


@wp.kernel
def ray_march_kernel(n: int, image: wp.array2d[float]):
    i, j = wp.tid()
    ray = wp.vec3(float(j) / float(n) - 0.5, 0.4 - float(i) / float(n), -1.0)
    ray = ray / wp.length(ray)
    p = wp.vec3(0.0, 0.5, 4.0)
    shade = float(0.0)
    for _step in range(96):
        distance = scene(p)
        if distance < 0.001:
            light = wp.vec3(0.006, 0.007, 0.004)
            shade = wp.max((scene(p + light) - distance) * 100.0, 0.05)
            break
        if distance > 20.0:
            break
        p += ray * distance
    image[i, j] = shade


@case
def ray_march(rng, gpu):
    n = 4096 if gpu else 512
    return ray_march_kernel, (n, n), [n, (np.zeros((n, n), np.float32), float)]


@wp.kernel
def random_walk_kernel(seed: int, steps: int, out: wp.array[float]):
    i = wp.tid()
    state = wp.rand_init(seed, i)
    p = wp.vec2()
    for _step in range(steps):
        p += wp.vec2(wp.randf(state) - 0.5, wp.randf(state) - 0.5)
        if wp.dot(p, p) > 25.0:
            break
    out[i] = wp.length(p)


@case
def random_walk(rng, gpu):
    n = 2**23 if gpu else 2**16
    return random_walk_kernel, n, [7, 256, (np.zeros(n, np.float32), float)]


@wp.kernel
def csr_product_kernel(
    rows: wp.array[int],
    columns: wp.array[int],
    values: wp.array[float],
    x: wp.array[float],
    y: wp.array[float],
):
    i = wp.tid()
    total = float(0.0)
    for k in range(rows[i], rows[i + 1]):
        total += values[k] * x[columns[k]]
    y[i] = total


@case
def csr_product(rng, gpu):
    n = 2**22 if gpu else 2**19
    lengths = rng.integers(4, 28, n)
    rows = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    near = np.repeat(np.arange(n, dtype=np.int32), lengths)
    columns = (near + rng.integers(-500, 500, near.size, dtype=np.int32)) % n
    arrays = [(rows, int), (columns, int), (uniform(rng, near.size), float)]
    return csr_product_kernel, n, [*arrays, (uniform(rng, n), float), (uniform(rng, n), float)]


@wp.kernel
def histogram_kernel(x: wp.array[float], bins: wp.array[int]):
    i = wp.tid()
    wp.atomic_add(bins, int(x[i] * 256.0), 1)


@case
def histogram(rng, gpu):
    n = 2**24 if gpu else 2**22
    return histogram_kernel, n, [(uniform(rng, n), float), (np.zeros(256, np.int32), int)]
