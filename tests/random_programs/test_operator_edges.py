"""Every operator and cast of every scalar type, on extreme values, agrees in every way to run it.

Each result is stored, compared and widened, since a native compiler may keep a narrow value in a
wide register and show the difference in only one of those.
"""

import random

import pytest
from random_programs.kinds import BOOL, FLOATS, INT, INTS, Array, Scalar
from random_programs.launches import random_launch
from random_programs.programs import COLUMNS, Program
from random_programs.ways import WAYS, Subject, check

COMMON = "a + b; a - b; a * b; -a; 0 - a; wp.abs(a); wp.min(a, b) + 0; wp.max(a, b) + 0"
ON_FLOATS = "a / b; a // b; a % b; wp.sqrt(a); wp.floor(a); a * b + c"
ON_INTS = "a / d; a // d; a % d; a << b; a >> b; a << (b & 7); ~a; ~a + 1; a * ~(a ^ a); -(a & b)"


def program_for(kind):
    wide, values = Scalar("float64" if kind.is_float else "int64"), {}
    for text in f"{COMMON}; {ON_FLOATS if kind.is_float else ON_INTS}".split("; "):
        text = text.replace("0 - a", f"{kind.text}(0) - a")
        values.setdefault(kind, []).append(text)
        values.setdefault(BOOL, []).append(f"({text}) < c")
        values.setdefault(wide, []).append(f"{wide.text}({text})")
    for other in INTS + FLOATS:
        values.setdefault(other, []).append(f"{other.text}(a)")
    params = {"given": INT} | {f"each_{name}": Array(kind, 1) for name in "abc"}
    lines = ["t = wp.tid()", "a, b, c = each_a[t], each_b[t], each_c[t]"]
    if kind.is_int:
        traps = "b == 0" + " or b == -1" * (kind.name in ("int32", "int64"))
        lines.append(f"d = {kind.text}(3) if {traps} else b")
    for result, texts in values.items():
        for at, text in enumerate(texts):
            name = f"out_{result.name}_{at // COLUMNS}"
            params[name] = Array(result, 2)
            lines.append(f"{name}[t, {at % COLUMNS}] = {text}")
    head = '@wp.kernel(module="unique", module_options={"fuse_fp": False})\n'
    head += f"def main({', '.join(f'{name}: {each.text}' for name, each in params.items())}):\n"
    return Program(head + "".join(f"    {line}\n" for line in lines), 1, params)


@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", INTS + FLOATS, ids=lambda kind: kind.name)
def test_operators_and_casts(kind, gpu):
    subject, chooser = Subject(program_for(kind)), random.Random(0)
    ways = [way for way in WAYS if gpu or not way.gpu]
    assert not check(subject, random_launch(chooser, subject.program, dim=(24,)), ways)
    if gpu:
        launch = random_launch(chooser, subject.program, large=True)
        assert not check(subject, launch, [way for way in ways if way.native])
