"""Runs the cases of builtin_table.py, all those of a dtype in one kernel, under either library."""

import ctypes
import functools
import importlib.util
import re
import sys
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.builtin_table import INPUTS, SHAPES

ROWS = 512
TAME = 192
"""The rows before this one hold no edge values."""

_FIXED = ("bool", "int32", "uint32")


def numpy_type(dtype):
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)


def limits(dtype):
    kind = numpy_type(dtype)
    return pytest.importorskip("ml_dtypes").finfo(kind) if dtype == "bfloat16" else np.finfo(kind)


def _integers(rng, dtype, shape, role):
    info = np.iinfo(dtype)
    if role == "shift":
        return rng.integers(0, info.bits, shape, dtype)
    values = rng.integers(max(info.min, -9), 10, shape, dtype)
    wild = values[TAME:]
    wild[...] = rng.integers(info.min, info.max, wild.shape, dtype, endpoint=True)
    edges = np.array([0, 1, info.min, info.max, info.max - 1, -1 if info.min else 2], dtype)
    np.copyto(wild, rng.choice(edges, wild.shape), where=rng.random(wild.shape) < 0.4)
    if role == "divisor":
        values[(values == 0) | (values == -1)] = 3
    return values


def _floats(rng, dtype, shape, role):
    values = rng.uniform(-2, 2, shape)
    if role == "fraction":
        values = rng.random(shape)
    elif role == "divisor":
        values += np.copysign(0.25, values)
    elif role == "small":
        values = np.rint(values * 0.7)
    elif role == "unit":
        part = values[:, -4:]
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    elif role == "rotation":
        values[:, :3, :3] = Rotation.from_quat(rng.normal(size=(ROWS, 4))).as_matrix()
    elif role == "invertible":
        values += 8 * np.eye(shape[1])
    elif role == "any":
        info, wild = limits(dtype), values[TAME:]
        sizes = [0, 0, 0.5, 1, 1.5, 2, 2.5, 7.5, 100, np.inf, np.nan]
        sizes += map(float, (info.max, info.tiny, info.smallest_subnormal, info.eps))
        edges = rng.choice(sizes, wild.shape) * rng.choice([-1, 1], wild.shape)
        # Rows range from one odd element among plain ones to nothing but odd ones.
        share = rng.choice([1 / wild[0].size, 0.5, 1], (len(wild),) + (1,) * (wild.ndim - 1))
        np.copyto(wild, edges, where=rng.random(wild.shape) < share)
        wild[:2], wild[2:4] = 0.0, np.nan
    return values.astype(numpy_type(dtype))


@functools.cache
def values_of(name, dtype):
    """The seeded values of an input variable, one for each row."""
    kind, role = INPUTS[name]
    rng = np.random.default_rng(list(name.encode()))
    return (_integers if "int" in dtype else _floats)(rng, dtype, (ROWS, *SHAPES[kind]), role)


def sorted_keys(dtype):
    """The contents of `keys`, the one input that is a whole array."""
    return np.array([0, 1, 1, 1, 2, 5, 7], numpy_type(dtype))


def type_of(wp, kind, dtype):
    """The class that a kind stands for."""
    if kind in _FIXED or kind == "s":
        return getattr(wp, dtype if kind == "s" else kind)
    scalar, shape = getattr(wp, dtype), SHAPES[kind]
    if kind in ("quat", "xform"):
        return (wp.types.quaternion if kind == "quat" else wp.types.transformation)(scalar)
    return wp.types.vector(*shape, scalar) if len(shape) == 1 else wp.types.matrix(shape, scalar)


def names_read(cases):
    words = set(re.findall(r"\w+(?![\w=])", " ".join(c.text.split(" = ", 1)[1] for c in cases)))
    return [name for name in INPUTS if name in words]


def build(wp, cases, dtype, folder, fuse_fp=False):
    """A kernel that takes `keys`, an array for each name read, then one for each kind of result."""
    names, kinds = names_read(cases), sorted({case.kind for case in cases})
    params = ["keys: wp.array[T]"]
    params += [f"in_{name}: wp.array[{INPUTS[name][0]}_t]" for name in names]
    params += [f"out_{kind}: wp.array2d[{kind}_t]" for kind in kinds]
    body = ["row = wp.tid()", *(f"{name} = in_{name}[row]" for name in names)]
    for done, case in enumerate(cases):
        column = sum(earlier.kind == case.kind for earlier in cases[:done])
        *statements, result = case.text.split(" = ", 1)[1].split("; ")
        body += [*statements, f"out_{case.kind}[{column}, row] = {result}"]
    path = folder / f"table_{wp.__name__}_{dtype}.py"
    path.write_text(
        f"wp.set_module_options({{'enable_backward': False, 'fuse_fp': {fuse_fp}}})\n"
        f"@wp.kernel\ndef table({', '.join(params)}):\n" + "".join(f"    {b}\n" for b in body)
    )
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    used = {*kinds, *(INPUTS[name][0] for name in names)}
    vars(module).update({f"{kind}_t": type_of(wp, kind, dtype) for kind in used})
    module.wp, module.T = wp, getattr(wp, dtype)
    spec.loader.exec_module(module)
    return module.table


def _upload(wp, values, element, device):
    """Bytes go in and out unconverted, so that only the builtins are under test."""
    host = wp.empty(len(values), element, "cpu")
    ctypes.memmove(host.ptr, values.ctypes.data, values.nbytes)
    return host.to(device)


def _download(array, kind, dtype):
    host = array.to("cpu")
    made = np.empty((*host.shape, *SHAPES[kind]), numpy_type(kind if kind in _FIXED else dtype))
    ctypes.memmove(made.ctypes.data, host.ptr, made.nbytes)
    return made


def run(wp, cases, dtype, folder, device="cpu", fuse_fp=False):
    """Each case's results, with a row for each row of the inputs."""
    inputs = [_upload(wp, sorted_keys(dtype), getattr(wp, dtype), device)]
    for name in names_read(cases):
        element = type_of(wp, INPUTS[name][0], dtype)
        inputs.append(_upload(wp, values_of(name, dtype), element, device))
    counts = Counter(case.kind for case in cases)
    outputs = {
        kind: wp.zeros((counts[kind], ROWS), type_of(wp, kind, dtype), device)
        for kind in sorted(counts)
    }
    kernel = build(wp, cases, dtype, folder, fuse_fp)
    wp.launch(kernel, ROWS, [*inputs, *outputs.values()], device=device)
    results = {kind: iter(_download(array, kind, dtype)) for kind, array in outputs.items()}
    return [next(results[case.kind]) for case in cases]


def python_scope(wp, dtype, row):
    """One row of the inputs as Python values."""
    scope = {"wp": wp, "T": getattr(wp, dtype)}
    for name, (kind, _) in INPUTS.items():
        scope[name] = type_of(wp, kind, dtype)(values_of(name, dtype)[row].tolist())
    return scope | {"keys": wp.array(sorted_keys(dtype), dtype=scope["T"], device="cpu")}


def evaluate(case, scope):
    """A case's result when plain Python runs it."""
    *statements, result = case.text.split(" = ", 1)[1].split("; ")
    exec("\n".join(statements), scope)
    return eval(result, scope)
