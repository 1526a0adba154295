"""Particles that fall under gravity and bounce on a sphere: structs, vectors and functions.

ripstop run examples/bouncing_particles.py
"""

import numpy as np
import warp as wp

GRAVITY = wp.constant(wp.vec3(0.0, -9.81, 0.0))


@wp.struct
class Sphere:
    centre: wp.vec3
    radius: float
    restitution: float


@wp.func
def bounce(position: wp.vec3, velocity: wp.vec3, sphere: Sphere):
    normal = wp.normalize(position - sphere.centre)
    approach = wp.dot(velocity, normal)
    if wp.length(position - sphere.centre) < sphere.radius and approach < 0.0:
        return velocity - (1.0 + sphere.restitution) * approach * normal, True
    return velocity, False


@wp.kernel
def advance(
    sphere: Sphere,
    dt: float,
    positions: wp.array[wp.vec3],
    velocities: wp.array[wp.vec3],
    bounces: wp.array[int],
):
    i = wp.tid()
    velocity, bounced = bounce(positions[i], velocities[i] + GRAVITY * dt, sphere)
    if bounced:
        wp.atomic_add(bounces, 0, 1)
    velocities[i] = velocity
    positions[i] += velocity * dt


def main():
    sphere = Sphere()
    sphere.centre = wp.vec3(0.2, 0.0, 0.0)
    sphere.radius = 1.0
    sphere.restitution = 0.8

    x, z = np.meshgrid(np.linspace(-1.0, 1.0, 30), np.linspace(-1.0, 1.0, 30))
    start = np.stack([x, np.full_like(x, 2.0), z], axis=-1).reshape(-1, 3)
    positions = wp.array(start, dtype=wp.vec3)
    velocities = wp.zeros(len(start), dtype=wp.vec3)
    bounces = wp.zeros(1, dtype=int)

    for _ in range(200):
        wp.launch(advance, dim=len(start), inputs=[sphere, 0.005, positions, velocities, bounces])

    mean = positions.numpy().mean(axis=0)
    print(f"{bounces.numpy()[0]} of {len(start)} particles bounced")
    print(f"after 1 s their centre is at x = {mean[0]:.2f}, y = {mean[1]:.2f}")


if __name__ == "__main__":
    main()
