"""What the math builtins say when they are given the wrong things."""

import pytest

import ripstop as wp

mat23 = wp.types.matrix((2, 3), float)


def launch(expression, tmp_path, device=None):
    """Runs a kernel whose fifth line evaluates `expression`, with `n` equal to 0."""
    path = tmp_path / "user.py"
    path.write_text(
        "@wp.kernel\ndef faulty(n: int, keys: wp.array[int]):\n"
        "    v, m, q = wp.vec3(1.0), wp.mat33(1.0), wp.quat_identity()\n"
        "    wide = mat23(1.0)\n"
        f"    result = {expression}\n"
    )
    scope = {"wp": wp, "mat23": mat23, "__name__": "user"}
    exec(compile(path.read_text(), path, "exec"), scope)
    wp.launch(scope["faulty"], 1, [0, wp.zeros(4, int, device)], device=device)
    wp.synchronize()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (
            "m @ wide",
            "multiply mat33f by mat23f: the first has 3 columns, but the second has 2 rows",
        ),
        (
            "m * wp.vec2()",
            "multiply mat33f by vec2f: the first has 3 columns, but the second has 2",
        ),
        ("v * wide", "multiply vec3f by mat23f: the first has 3 columns, but the second has 2"),
        ("v * v", "Use wp.cw_mul(a, b)"),
        ("q * v", "cannot apply * to quatf and vec3f"),
        ("wp.dot(v, wp.vec2())", "dot(): argument 'b' must be vec3f, but it is vec2f"),
        (
            "wp.dot(v, wp.vec3d())",
            "argument 'b' must hold float32, like the others, but it is vec3d",
        ),
        ("wp.cross(wp.vec2(), v)", "argument 'a' must be vec3[Scalar], but it is vec2f"),
        ("wp.ddot(m, wide)", "argument 'b' must be mat33f, but it is mat23f"),
        ("wp.trace(wide)", "trace() needs a square matrix, not mat23f"),
        ("wp.get_diag(wide)", "get_diag() needs a square matrix, not mat23f"),
        ("wp.inverse(wide)", "no overload of inverse() takes (mat23f)"),
        ("wp.determinant(wp.spatial_matrix())", "determinant(a: mat44[Float])"),
        ("wp.length(wp.vec3i())", "but it is vec3i"),
        ("wp.sin(n)", "Write float(...) to cast it."),
        ("wp.clamp(n, 0.0, 1.0)", "argument 'low' must be"),
        ("wp.matrix_from_rows(v, wp.vec2())", "needs vectors of one type, not (vec3f, vec2f)"),
        ("wp.matrix_from_cols()", "matrix_from_cols() needs vectors of one type, not ()"),
        ("wp.identity(n, float)", "argument 'n' must be known at compile time"),
        ("wp.identity(0, float)", "a size must be a positive integer"),
        ("wp.identity(2, wp.vec3)", "identity() needs a scalar dtype, not the type vec3f"),
        ("wp.quat_identity(int)", "quat_identity() needs a float dtype"),
        ("wp.transform_identity(int)", "transform_identity() needs a float dtype"),
        ("wp.quat_rotate(quat=q, vector=v)", "argument 'vector' is unknown"),
        ("wp.cast(v, float)", "vec3f has 12 bytes and float32 has 4"),
        ("wp.cast(keys, wp.vec3d)", "cast() works on numbers and what is made of them"),
    ],
)
def test_a_mismatch_is_refused_at_the_users_line(expression, message, tmp_path, cpu):
    with pytest.raises(wp.CompileError) as caught:
        launch(expression, tmp_path)
    assert isinstance(caught.value, TypeError)
    assert message in str(caught.value)
    assert "user.py:5" in str(caught.value)


@pytest.mark.parametrize(
    ("expression", "natural", "message"),
    [
        ("wp.cw_div(wp.vec2i(1), wp.vec2i(1, n))", ZeroDivisionError, "division by zero: 1 / 0"),
        ("wp.mod(wp.vec2i(5), wp.vec2i(n))", ZeroDivisionError, "division by zero: 5 % 0"),
        ("wp.floordiv(7, n)", ZeroDivisionError, "division by zero: 7 // 0"),
        ("wp.quat_from_euler(v, n - 1, 1, 2)", ValueError, "axis must be 0, 1 or 2, not -1"),
        ("wp.quat_to_euler(q, n, 0, 2)", ValueError, "in a row must differ, but both are 0"),
        ("wp.lower_bound(keys, n, 100, 1)", IndexError, "49"),
    ],
)
def test_a_fault_in_a_builtin_names_the_users_line(expression, natural, message, tmp_path, device):
    with pytest.raises(wp.KernelFault) as caught:
        launch(expression, tmp_path, device)
    assert isinstance(caught.value, natural)
    assert message in str(caught.value)
    assert "user.py:5" in str(caught.value)
