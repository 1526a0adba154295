"""A call of every math builtin, as source text that both Ripstop and Warp can compile.

A case is `kind = expression`, after any statements that end in `;`. It reads the variables in
INPUTS and the sorted array `keys`. `T` is the scalar type under test.
"""

import re
from typing import NamedTuple

INTS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = INTS + FLOATS

SHAPES = {"s": (), "bool": (), "int32": (), "uint32": (), "quat": (4,), "xform": (7,)}
SHAPES |= {f"v{n}": (n,) for n in (2, 3, 4, 5, 6, 50, 128)}
SHAPES |= {f"m{n}{n}": (n, n) for n in (2, 3, 4, 6)}
SHAPES |= {"m23": (2, 3), "m32": (3, 2), "m50x3": (50, 3), "m3x50": (3, 50)}

# name: (kind, role). Only "any" has edge values, in its later rows. "small" is whole numbers.
INPUTS = {
    **dict.fromkeys("xyz", ("s", "any")),
    **dict.fromkeys("uvw", ("v3", "any")),
    **dict.fromkeys("AB", ("m33", "any")),
    **dict.fromkeys("fg", ("v6", "any")),
    **dict.fromkeys(("p", "q"), ("quat", "any")),
    **dict.fromkeys(("a", "b"), ("xform", "any")),
    **dict.fromkeys(("long1", "long2"), ("v128", "any")),
    "u2": ("v2", "any"),
    "u4": ("v4", "any"),
    "u5": ("v5", "any"),
    "u50": ("v50", "any"),
    "A2": ("m22", "any"),
    "A4": ("m44", "any"),
    "A6": ("m66", "any"),
    "A23": ("m23", "any"),
    "A32": ("m32", "any"),
    "tall": ("m50x3", "any"),
    "d": ("s", "divisor"),
    "dv": ("v3", "divisor"),
    "dm": ("m33", "divisor"),
    "dlong": ("v128", "divisor"),
    "n": ("s", "shift"),
    "nv": ("v3", "shift"),
    "nm": ("m33", "shift"),
    "t": ("s", "fraction"),
    "axis": ("v3", "unit"),
    **dict.fromkeys(("r1", "r2"), ("quat", "unit")),
    "pose": ("xform", "unit"),
    "R": ("m33", "rotation"),
    "R4": ("m44", "rotation"),
    "G4": ("m44", "invertible"),
    "F2": ("m22", "small"),
    "F4": ("m44", "small"),
}


class Case(NamedTuple):
    """`error` is how far a float may be off, in epsilons of its largest element (at least 1).

    With an error of 0 every row must match, edge values included. With `libm`, it is the error
    of each element by itself, on every row. Otherwise only the well behaved rows are compared.
    """

    text: str
    dtypes: tuple[str, ...]
    error: float = 0
    libm: bool = False
    in_warp: tuple[str, ...] = NUMBERS

    @property
    def kind(self):
        return self.text.split(" = ")[0]

    @property
    def builtins(self):
        return set(re.findall(r"\bwp\.(\w+)", self.text))


def cases(dtypes, text, **options):
    return [Case(line.strip(), dtypes, **options) for line in text.strip().splitlines()]


def calls(kind, names, arguments):
    return "\n".join(f"{kind} = wp.{name}({arguments})" for name in names.split())


SCALARS = [
    *cases(NUMBERS, calls("s", "abs sign step nonzero neg pos", "x")),
    *cases(NUMBERS, calls("s", "min max add sub mul", "x, y")),
    *cases(NUMBERS, calls("s", "div mod floordiv", "a=x, b=d")),
    *cases(NUMBERS, "s = wp.clamp(x=x, low=y, high=z)\nbool = wp.unot(x < y)"),
    *cases(NUMBERS, "int32 = wp.lower_bound(keys, x)\nint32 = wp.lower_bound(keys, 2, 6, value=x)"),
    *cases(INTS, calls("s", "bit_and bit_or bit_xor", "x, y")),
    *cases(INTS, calls("s", "lshift rshift", "x, n")),
    *cases(INTS, "s = wp.invert(x)\nint32 = wp.bit_count(x)"),
    *cases(FLOATS, calls("s", "sqrt floor ceil trunc round rint frac degrees radians", "x")),
    *cases(FLOATS, calls("s", "copysign div div_approx mod floordiv", "x, y")),
    *cases(FLOATS, "s = wp.lerp(a=x, b=y, t=z)\ns = wp.smoothstep(a=x, b=y, x=z)"),
    *cases(FLOATS, "s = wp.value(x)"),
    *cases(FLOATS, calls("bool", "isnan isinf isfinite", "x")),
    *cases(FLOATS, calls("s", "cbrt exp log log2 log10 erf erfc", "x"), error=8, libm=True),
    *cases(FLOATS, calls("s", "sin cos tan asin acos atan", "x"), error=8, libm=True),
    *cases(FLOATS, calls("s", "sinh cosh tanh erfinv erfcinv", "x"), error=8, libm=True),
    *cases(FLOATS, "s = wp.erfinv(t)\ns = wp.erfcinv(t)", error=8, libm=True),
    *cases(FLOATS, "s = wp.pow(x=x, y=y)\ns = wp.atan2(y=y, x=x)", error=8, libm=True),
    *cases(("int32", "float32"), "uint32 = wp.cast(d, wp.uint32)"),
]

VECTORS = [
    *cases(NUMBERS, calls("v3", "abs sign neg pos", "u")),
    *cases(NUMBERS, calls("v3", "min max add sub cross cw_mul", "u, v")),
    *cases(NUMBERS, calls("v3", "cw_div mod", "u, dv")),
    *cases(NUMBERS, calls("s", "min max length_sq", "u5")),
    *cases(NUMBERS, calls("uint32", "argmin argmax", "u5")),
    *cases(
        NUMBERS,
        """
        s = wp.dot(u, v)
        s = wp.dot(u2, u2)
        v3 = wp.mul(u, x)
        v3 = wp.mul(x, u)
        v3 = wp.div(u, d)
        v3 = wp.div(x, dv)
        """,
    ),
    *cases(INTS, calls("v3", "bit_and bit_or bit_xor", "u, v")),
    *cases(INTS, calls("v3", "lshift rshift", "u, nv") + "\nv3 = wp.invert(u)"),
    *cases(FLOATS, calls("bool", "isnan isinf isfinite", "u")),
    *cases(
        FLOATS,
        """
        s = wp.length(u)
        s = wp.length(u5)
        v2 = wp.normalize(u2)
        v3 = wp.normalize(u)
        v4 = wp.normalize(u4)
        v5 = wp.normalize(u5)
        v3 = wp.lerp(u, v, x)
        v3 = wp.div_approx(u, x)
        v3 = wp.div_approx(x, u)
        s = wp.norm_l2(u)
        """,
    ),
    *cases(
        FLOATS,
        """
        s = wp.norm_l1(u)
        s = wp.norm_huber(u)
        s = wp.norm_huber(u, d)
        s = wp.norm_pseudo_huber(u)
        s = wp.norm_pseudo_huber(u, d)
        v3 = wp.smooth_normalize(u)
        v3 = wp.smooth_normalize(u, d)
        """,
        in_warp=("float32",),
    ),
]

MATRICES = [
    *cases(NUMBERS, calls("m33", "add sub cw_mul", "A, B")),
    *cases(NUMBERS, calls("m33", "neg pos transpose", "A")),
    *cases(
        NUMBERS,
        """
        m33 = wp.cw_div(A, dm)
        m33 = wp.mul(A, x)
        m33 = wp.mul(x, A)
        m33 = wp.div(A, d)
        m33 = wp.div(x, dm)
        m32 = wp.transpose(A23)
        m23 = wp.outer(u2, v)
        m33 = wp.skew(vec=u)
        m33 = wp.diag(vec=u)
        v4 = wp.get_diag(mat=A4)
        s = wp.trace(A4)
        s = wp.ddot(A, B)
        m44 = wp.identity(n=4, dtype=T)
        m23 = wp.matrix_from_rows(u, v)
        m32 = wp.matrix_from_cols(u, v)
        m33 = wp.matrix_from_cols(u, v, w)
        v3 = wp.mul(A, u)
        v2 = A23 @ u
        v3 = u2 * A23
        v3 = wp.mul(u, A)
        m33 = wp.mul(A, B)
        m22 = A23 * A32
        m44 = A4 @ A4
        """,
    ),
    *cases(INTS, calls("m33", "bit_and bit_or bit_xor", "A, B")),
    *cases(INTS, calls("m33", "lshift rshift", "A, nm") + "\nm33 = wp.invert(A)"),
    *cases(FLOATS, calls("bool", "isnan isinf isfinite", "A2")),
    *cases(
        FLOATS,
        """
        m33 = wp.lerp(A, B, x)
        m33 = wp.div_approx(A, x)
        s = wp.determinant(A2)
        s = wp.determinant(A)
        s = wp.determinant(F4)
        m22 = wp.inverse(F2)
        m22 = wp.inverse(F2 * d)
        m33 = wp.inverse(A)
        m44 = wp.inverse(wp.outer(F4[0], F4[1]))
        m22 = wp.inverse_approx(F2)
        m33 = wp.inverse_approx(A)
        """,
    ),
    *cases(FLOATS, "s = wp.determinant(G4)", error=4),
    *cases(FLOATS, calls("m44", "inverse inverse_approx", "G4"), error=1),
]

LARGE = [
    *cases(
        ("int32", "float32"),
        """
        s = wp.dot(long1, long2)
        s = wp.min(long1)
        uint32 = wp.argmax(long1)
        v128 = wp.max(long1, long2)
        v128 = wp.cw_mul(wp.sign(long1), wp.abs(long1))
        v128 = wp.cw_div(long2, dlong)
        v128 = long2
        m3x50 = wp.transpose(tall)
        v50 = tall @ u
        v3 = u50 @ tall
        m50x3 = tall @ A
        m33 = wp.transpose(tall) @ tall
        m50x3 = wp.outer(u50, u)
        m3x50 = wp.matrix_from_rows(u50, -u50, u50)
        s = wp.ddot(tall, tall)
        s = wp.trace(wp.diag(u50))
        v50 = wp.get_diag(wp.identity(50, dtype=T))
        m66 = A6 @ A6
        v6 = A6 @ f
        """,
    ),
    *cases(
        ("float32",),
        """
        v128 = wp.normalize(long1)
        v128 = wp.lerp(long1, long2, t)
        s = wp.norm_l1(long1)
        bool = wp.isnan(tall)
        """,
    ),
]

_SEQUENCES = [f"{i}, {j}, {k}" for i in range(3) for j in range(3) for k in range(3) if i != j != k]

ROTATIONS = [
    *cases(FLOATS, calls("quat", "add sub mul", "p, q")),
    *cases(FLOATS, calls("quat", "neg pos normalize quat_inverse", "q")),
    *cases(FLOATS, calls("s", "length length_sq", "q")),
    *cases(FLOATS, calls("bool", "isnan isinf isfinite", "q")),
    *cases(FLOATS, calls("v3", "quat_rotate quat_rotate_inv", "quat=q, vec=u")),
    *cases(
        FLOATS,
        """
        s = wp.dot(p, q)
        quat = wp.mul(q, x)
        quat = wp.mul(x, q)
        quat = wp.div(q, x)
        quat = wp.div(x, q)
        quat = wp.lerp(p, q, x)
        quat = wp.quat_identity(dtype=T)
        m33 = wp.quat_to_matrix(quat=q)
        quat = wp.quat_from_matrix(mat=R)
        quat = wp.quat_from_matrix(R4)
        quat = wp.quat_from_matrix(A)
        v3 = direction, angle = wp.quat_to_axis_angle(quat=q); direction
        v3 = direction = u; angle = x; wp.quat_to_axis_angle(q, direction, angle); direction
        """,
    ),
    *cases(
        FLOATS,
        """
        quat = wp.quat_from_axis_angle(axis=axis, angle=x)
        s = direction, angle = wp.quat_to_axis_angle(q); angle
        s = direction = u; angle = x; wp.quat_to_axis_angle(q, axis=direction, angle=angle); angle
        quat = wp.quat_slerp(a=r1, b=r2, t=t)
        quat = wp.quat_slerp(r1, r1, t)
        quat = wp.quat_rpy(roll=x, pitch=y, yaw=z)
        """,
        error=16,
    ),
    *cases(
        FLOATS,
        """
        quat = wp.quat_between_vectors(a=u, b=v)
        quat = wp.quat_twist(axis=axis, q=q)
        s = wp.quat_twist_angle(axis=axis, q=q)
        s = wp.quat_twist_angle_signed(axis=axis, q=q)
        v3 = wp.quat_to_rpy(q=r1)
        """
        + "".join(f"v3 = wp.quat_to_euler(r1, {axes})\n" for axes in _SEQUENCES)
        + "".join(f"quat = wp.quat_from_euler(u, {axes})\n" for axes in _SEQUENCES),
        error=64,
        in_warp=("float32",),
    ),
]

_DECOMPOSED = """
v3 = position, rotation, scale = wp.transform_decompose(m={0}); position
quat = position, rotation, scale = wp.transform_decompose({0}); rotation
v3 = position, rotation, scale = wp.transform_decompose({0}); scale
"""

TRANSFORMS = [
    *cases(FLOATS, calls("xform", "add sub mul transform_multiply", "a=a, b=b")),
    *cases(FLOATS, calls("v6", "spatial_cross spatial_cross_dual", "a=f, b=g")),
    *cases(FLOATS, calls("v3", "spatial_top spatial_bottom", "svec=f")),
    *cases(
        FLOATS,
        """
        xform = wp.mul(a, x)
        xform = wp.mul(x, a)
        xform = wp.lerp(a, b, x)
        xform = wp.transform_identity(dtype=T)
        xform = wp.transform_inverse(xform=a)
        v3 = wp.transform_get_translation(xform=a)
        quat = wp.transform_get_rotation(xform=a)
        xform = moved = a * T(1); wp.transform_set_translation(xform=moved, p=u); moved
        xform = turned = a * T(1); wp.transform_set_rotation(xform=turned, q=q); turned
        v3 = wp.transform_point(xform=a, point=u)
        v3 = wp.transform_point(mat=A4, point=u)
        v3 = wp.transform_vector(xform=a, vec=u)
        v3 = wp.transform_vector(mat=R4, vec=u)
        s = wp.spatial_dot(f, g)
        m66 = wp.spatial_adjoint(r=A, s=B)
        """,
    ),
    *cases(
        FLOATS,
        """
        m44 = wp.transform_to_matrix(xform=a)
        xform = wp.transform_from_matrix(mat=R4)
        m44 = wp.transform_compose(position=u, rotation=q, scale=v)
        """,
        in_warp=("float16", "float32", "float64"),
    ),
    *cases(("float32", "float64"), _DECOMPOSED.format("A4")),
    *cases(("float16", "bfloat16"), _DECOMPOSED.format("R4"), error=2, in_warp=("float16",)),
    *cases(
        FLOATS,
        """
        v6 = wp.transform_twist(t=a, x=f)
        v6 = wp.transform_wrench(t=a, x=f)
        v3 = wp.velocity_at_point(qd=f, r=u)
        """,
        in_warp=("float32",),
    ),
]

TABLE = SCALARS + VECTORS + MATRICES + LARGE + ROTATIONS + TRANSFORMS
