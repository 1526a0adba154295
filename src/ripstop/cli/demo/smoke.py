"""Specks of smoke that the flow carries along, and the picture that they make."""

import numpy as np
from numpy.typing import NDArray

import ripstop as wp

BACKGROUND = wp.vec3(0.004, 0.006, 0.016)
WARM = wp.vec3(1.0, 0.27, 0.05)
COOL = wp.vec3(0.05, 0.42, 1.0)
CYLINDER = wp.vec3(0.50, 0.52, 0.58)
LONGEST_THREAD = 40
"""In pixels. Specks that are further apart than this have gone separate ways."""


@wp.func
def sample(field: wp.array2d[wp.vec2], at: wp.vec2) -> wp.vec2:
    """A field between its cells, or at the nearest edge."""
    x = wp.clamp(int(at.x), 0, field.shape[1] - 2)
    y = wp.clamp(int(at.y), 0, field.shape[0] - 2)
    u, v = wp.clamp(at.x - float(x), 0.0, 1.0), wp.clamp(at.y - float(y), 0.0, 1.0)
    upper = wp.lerp(field[y, x], field[y, x + 1], u)
    lower = wp.lerp(field[y + 1, x], field[y + 1, x + 1], u)
    return wp.vec2(wp.lerp(upper, lower, v))


@wp.kernel
def drift(velocity: wp.array2d[wp.vec2], time: float, specks: wp.array2d[wp.vec2]) -> None:
    """Move each speck with the flow, by the midpoint rule."""
    age, jet = wp.tid()
    at = specks[age, jet]
    midway = at + sample(velocity, at) * (0.5 * time)
    specks[age, jet] = at + sample(velocity, midway) * time


@wp.kernel
def draw(
    specks: wp.array2d[wp.vec2], ink: wp.array[wp.vec3], zoom: float, light: wp.array2d[wp.vec3]
) -> None:
    """Join each speck to the next from its jet. A stretched thread of smoke is fainter."""
    age, jet = wp.tid()
    first, second = specks[age, jet] * zoom, specks[age + 1, jet] * zoom
    dots = int(wp.length(second - first)) + 1
    if dots > LONGEST_THREAD:
        return
    share = ink[jet] / float(dots)
    for dot in range(dots):
        at = wp.lerp(first, second, float(dot) / float(dots))
        if 0.0 <= at.x < float(light.shape[1] - 1) and 0.0 <= at.y < float(light.shape[0] - 1):
            x, y, u, v = int(at.x), int(at.y), wp.frac(at.x), wp.frac(at.y)
            light[y, x] += share * ((1.0 - u) * (1.0 - v))
            light[y, x + 1] += share * (u * (1.0 - v))
            light[y + 1, x] += share * ((1.0 - u) * v)
            light[y + 1, x + 1] += share * (u * v)


@wp.func
def vorticity(velocity: wp.array2d[wp.vec2], at: wp.vec2) -> float:
    """How fast the fluid spins."""
    right, down = wp.vec2(1.0, 0.0), wp.vec2(0.0, 1.0)
    along = sample(velocity, at + right) - sample(velocity, at - right)
    across = sample(velocity, at + down) - sample(velocity, at - down)
    return float(0.5 * (along.y - across.x))


@wp.kernel
def develop(
    light: wp.array2d[wp.vec3],
    velocity: wp.array2d[wp.vec2],
    zoom: float,
    glow: float,
    centre: wp.vec2,
    radius: float,
    image: wp.array3d[wp.uint8],
) -> None:
    """Add the vortices' glow and the cylinder to the smoke, and expose it all as film would."""
    y, x = wp.tid()
    at = wp.vec2(float(x), float(y)) / zoom
    # The fixed flow beyond the lattice shears its edge a little, so the glow fades out there.
    margin = wp.min(at.y, float(velocity.shape[0] - 1) - at.y) / radius
    spin = glow * vorticity(velocity, at) * wp.smoothstep(0.0, 2.0, margin)
    colour = BACKGROUND + light[y, x] + wp.where(spin > 0.0, WARM, COOL) * (spin * spin)
    cover = wp.clamp((radius - wp.length(at - centre)) * zoom + 0.5, 0.0, 1.0)
    for channel in range(3):
        exposed = wp.lerp(1.0 - wp.exp(-colour[channel]), CYLINDER[channel], cover)
        image[y, x, channel] = wp.uint8(255.0 * wp.sqrt(exposed) + 0.5)


class Smoke:
    """A row of jets upstream of a cylinder. Each releases one speck at every call to `carry`."""

    def __init__(self, centre: wp.vec2, diameter: float, releases: int) -> None:
        self.centre, self.diameter, self.released = centre, diameter, 0
        # The jets crowd towards the middle, since that is the smoke which the vortices roll up.
        spread = np.linspace(-1, 1, 120)
        offset = 0.35 * spread + 3.3 * spread**5
        jets = np.stack(
            [np.full_like(offset, -diameter / 4), centre.y + diameter * offset], axis=-1
        )
        self.specks = wp.array(np.tile(jets, (releases, 1, 1)), dtype=wp.vec2)
        self.colours = np.where(offset[:, None] < 0, np.array(WARM), np.array(COOL))

    def carry(self, velocity: wp.array2d[wp.vec2], time: float) -> None:
        """Release a speck from each jet, and move all that are out."""
        self.released += 1
        dim = (self.released, self.specks.shape[1])
        wp.launch(drift, dim=dim, inputs=[velocity, time, self.specks])

    def picture(
        self, velocity: wp.array2d[wp.vec2], speed: float, columns: int, width: int
    ) -> NDArray[np.uint8]:
        """An RGB image, `width` pixels wide, of the first `columns` columns of the flow."""
        zoom = width / columns
        size = (round(velocity.shape[0] * zoom), width)
        light = wp.zeros(size, dtype=wp.vec3)
        ink = wp.array(self.colours * 1.6, dtype=wp.vec3)
        threads = (self.released - 1, self.specks.shape[1])
        wp.launch(draw, dim=threads, inputs=[self.specks, ink, zoom, light])
        image = wp.empty((*size, 3), dtype=wp.uint8)
        glow = 0.33 * self.diameter / speed
        inputs = [light, velocity, zoom, glow, self.centre, self.diameter / 2, image]
        wp.launch(develop, dim=size, inputs=inputs)
        return np.asarray(image.numpy())
