"""A fluid on a square lattice with nine velocities (D2Q9), in units of cells and steps.

Each cell holds nine populations, one for each velocity. A step moves them to the neighbouring
cells and relaxes them towards equilibrium, which solves the Navier-Stokes equations at low speed.
"""

import numpy as np
from numpy.typing import ArrayLike

import ripstop as wp

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)

# The products of velocity components that go with the xx, xy and yy parts of the stress.
QXX = tuple(x * x - 1 / 3 for x in CX)
QXY = tuple(2.0 * x * y for x, y in zip(CX, CY, strict=True))
QYY = tuple(y * y - 1 / 3 for y in CY)


class Populations(wp.types.vector(9, float)):  # type: ignore[misc]
    """The contents of one cell."""


@wp.func
def populations(density: float, momentum: wp.vec2, stress: wp.vec3) -> Populations:
    """The populations that have these moments and no higher ones."""
    f = Populations()
    for k in range(9):
        drift = float(CX[k]) * momentum.x + float(CY[k]) * momentum.y
        strain = QXX[k] * stress.x + QXY[k] * stress.y + QYY[k] * stress.z
        f[k] = WEIGHT[k] * (density + 3.0 * drift + 4.5 * strain)
    return f


@wp.func
def moments(f: Populations) -> tuple[float, wp.vec2, wp.vec3]:
    """Density, momentum, and stress less the pressure, as (xx, xy, yy)."""
    density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8]
    rising, falling, diagonal = f[5] - f[7], f[8] - f[6], f[5] + f[6] + f[7] + f[8]
    momentum = wp.vec2(f[1] - f[3] + rising + falling, f[2] - f[4] + rising - falling)
    shared = diagonal - density * (1.0 / 3.0)
    stress = wp.vec3(f[1] + f[3] + shared, f[5] - f[6] + f[7] - f[8], f[2] + f[4] + shared)
    return density, momentum, stress


@wp.func
def resting_stress(density: float, momentum: wp.vec2) -> wp.vec3:
    """The stress at equilibrium, where momentum is only carried along."""
    u = momentum * (1.0 / density)
    return wp.vec3(momentum.x * u.x, momentum.x * u.y, momentum.y * u.y)


@wp.kernel
def start(velocity: wp.array2d[wp.vec2], lattice: wp.array3d[float]) -> None:
    """Set every cell to equilibrium at unit density."""
    y, x = wp.tid()
    f = populations(1.0, velocity[y, x], resting_stress(1.0, velocity[y, x]))
    for k in range(9):
        lattice[k, y, x] = f[k]


@wp.kernel
def step(
    before: wp.array3d[float],
    solid: wp.array2d[float],
    relaxation: wp.array[float],
    after: wp.array3d[float],
) -> None:
    """Stream and collide. The lattice has a border of one cell, which keeps its first state."""
    y, x = wp.tid()
    f = Populations()
    for k in range(9):
        f[k] = before[k, y + 1 - CY[k], x + 1 - CX[k]]

    density, momentum, stress = moments(f)
    stress += relaxation[x] * (resting_stress(density, momentum) - stress)
    collided = populations(density, momentum, stress)

    # The solid part of a cell sends the populations back the way they came.
    for k in range(9):
        after[k, y + 1, x + 1] = collided[k] + solid[y, x] * (f[OPPOSITE[k]] - collided[k])


@wp.kernel
def measure(
    lattice: wp.array3d[float], solid: wp.array2d[float], velocity: wp.array2d[wp.vec2]
) -> None:
    """The velocity of the fluid in each cell."""
    y, x = wp.tid()
    f = Populations()
    for k in range(9):
        f[k] = lattice[k, y + 1, x + 1]
    density, momentum, _ = moments(f)
    velocity[y, x] = momentum * ((1.0 - solid[y, x]) / density)


class Flow:
    """A rectangle of fluid. Beyond its edges the flow stays as it started.

    `solid` is the solid fraction of each cell, by row and column. `velocity` is the (x, y)
    velocity at the start, for all cells or for each. `viscosity` is for all columns or for each.
    """

    def __init__(self, solid: ArrayLike, velocity: ArrayLike, viscosity: ArrayLike) -> None:
        self.solid = wp.array(solid, dtype=float)
        height, width = self.shape = self.solid.shape
        rate = 1 / (3 * np.broadcast_to(viscosity, width) + 0.5)
        self.relaxation = wp.array(rate, dtype=float)
        inside = np.broadcast_to(velocity, (height, width, 2))
        padded = wp.array(np.pad(inside, ((1, 1), (1, 1), (0, 0)), mode="edge"), dtype=wp.vec2)
        self.lattice, self._spare = (wp.empty((9, *padded.shape), dtype=float) for _ in range(2))
        for lattice in (self.lattice, self._spare):
            wp.launch(start, dim=padded.shape, inputs=[padded, lattice])
        self._velocity = wp.empty(self.shape, dtype=wp.vec2)

    def advance(self, steps: int) -> None:
        """Run this many steps."""
        for _ in range(steps):
            inputs = [self.lattice, self.solid, self.relaxation, self._spare]
            wp.launch(step, dim=self.shape, inputs=inputs)
            self.lattice, self._spare = self._spare, self.lattice

    def velocity(self) -> wp.array2d[wp.vec2]:
        """The velocity of each cell now. The next call overwrites it."""
        wp.launch(measure, dim=self.shape, inputs=[self.lattice, self.solid, self._velocity])
        return self._velocity


def past_cylinder(
    shape: tuple[int, int], centre: wp.vec2, diameter: float, speed: float, reynolds: float
) -> Flow:
    """A stream from left to right, around a cylinder."""
    y, x = np.indices(shape)
    solid = np.clip(diameter / 2 + 0.5 - np.hypot(x - centre.x, y - centre.y), 0, 1)
    # A sideways puff just behind the cylinder saves the long wait for the wake to grow unstable.
    puff = np.exp(-((x - centre.x - diameter) ** 2 + (y - centre.y) ** 2) / diameter**2)
    velocity = speed * (1 - solid[..., None]) * np.stack([np.ones(shape), puff], axis=-1)
    # The fluid thickens towards the outlet, so that vortices fade instead of echoing.
    thickening = np.clip((np.arange(shape[1]) - shape[1]) / (1.5 * diameter) + 1, 0, 1) ** 2
    return Flow(solid, velocity, speed * diameter / reynolds * (1 + 30 * thickening))
