"""A user's file, which type checkers must accept and which must run."""

from typing import Any

import numpy as np

import ripstop as wp

wp.config.quiet = True
GRAVITY = wp.constant(wp.vec3(0.0, -9.8, 0.0))


@wp.struct
class Body:
    position: wp.vec3
    rotation: wp.quat
    mass: float
    samples: wp.array[float]


@wp.func
def falloff(offset: wp.vec3, radius: float) -> float:
    return wp.exp(-wp.length_sq(offset) / (radius * radius))


@wp.func
def halves(x: Any) -> tuple[Any, Any]:
    return x * 0.5, x * 0.5


@wp.kernel
def push(body: Body, dt: float, points: wp.array[wp.vec3], count: wp.array[wp.int32]) -> None:
    i = wp.tid()
    offset = wp.quat_rotate(body.rotation, points[i] - body.position)
    velocity = wp.normalize(offset) * falloff(offset, 2.0) + GRAVITY * dt
    velocity.x = wp.clamp(velocity.x, -1.0, 1.0)
    velocity[2] += body.samples[i % body.samples.shape[0]] / body.mass
    turn = wp.mat33(1.0, 0.0, 0.0, 0.0, 0.0, -1.0, 0.0, 1.0, 0.0)
    points[i] += (wp.transpose(turn) @ velocity) * dt
    state = wp.rand_init(7, i)
    if wp.randf(state) < 2.0 and wp.dot(velocity, -GRAVITY) < wp.inf:
        wp.atomic_add(count, 0, 1)


@wp.kernel(enable_backward=False)
def blur(image: wp.array2d[wp.float32], weight: wp.float64, out: wp.array2d[wp.float32]) -> None:
    row, column = wp.tid()
    total = wp.float32(0.0)
    for k in range(wp.max(column - 1, 0), wp.min(column + 2, image.shape[1])):
        total += image[row, k] * wp.float32(weight)
    first, second = halves(total)
    out[row, column] = wp.where(row > 0, first, second)


def main() -> None:
    body = Body()
    body.position = wp.vec3(1.0, 2.0, 3.0)
    body.rotation = wp.quat_identity()
    body.mass = 2.0
    body.samples = wp.array([1.0, 2.0], dtype=float)
    points = wp.array(np.ones((4, 3)), dtype=wp.vec3)
    count = wp.zeros(1, dtype=wp.int32)
    wp.launch(push, dim=len(points), inputs=[body, 0.1, points], outputs=[count])

    image = wp.ones((3, 3), dtype=wp.float32)
    out = wp.empty_like(image)
    wp.launch(blur, dim=image.shape, inputs=[image, 2.0, out], device=image.device)
    wp.synchronize()
    print(count.numpy()[0], out.numpy().sum())


if __name__ == "__main__":
    main()
