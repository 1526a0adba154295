"""The Mandelbrot set as text: a two-dimensional launch, and a loop that ends early.

ripstop run examples/mandelbrot.py
"""

import warp as wp

SHADES = " .:-=+*#%@"
MOST_STEPS = 27


@wp.kernel
def escape_time(corner: wp.vec2, pixel: wp.vec2, steps: wp.array2d[int]):
    row, column = wp.tid()
    c = corner + wp.cw_mul(pixel, wp.vec2(float(column), float(row)))
    z = wp.vec2()
    count = int(0)
    while count < MOST_STEPS and wp.length_sq(z) <= 4.0:
        z = wp.vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c
        count += 1
    steps[row, column] = count


def main():
    steps = wp.zeros((25, 72), dtype=int)
    corner, pixel = wp.vec2(-2.2, -1.2), wp.vec2(0.04, 0.1)
    wp.launch(escape_time, dim=steps.shape, inputs=[corner, pixel], outputs=[steps])
    for row in steps.numpy():
        print("".join(SHADES[count // 3] for count in row).rstrip())


if __name__ == "__main__":
    main()
