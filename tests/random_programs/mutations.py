"""Damages valid kernel source, in its syntax tree or in its tokens."""

import ast
import copy
import re

import ripstop as wp
from ripstop.frontend.functions import BUILTINS

PRELUDE = """\
import enum
import math
from typing import Any
import numpy as np
class Colour(enum.IntEnum):
    RED = 1
class Holder:
    size = 3
LIST, TABLE, TEXT, NOTHING, HELD = [1, 2.0], {"a": 1}, "text", None, Holder()
DATA, UNIT, LONG = np.zeros(3), wp.vec3(1.0), wp.types.vector(20, float)
@wp.struct
class Pair:
    p: wp.vec3
    a: wp.array(dtype=float)
@wp.func
def generic(x: Any, y: float = 1.0):
    return x
@wp.func
def change(x: wp.ref[float]):
    x += 1.0
@wp.func_native("return x;")
def native(x: float) -> float: ...
"""

SMALL = """\
@wp.kernel
def main(a: wp.array(dtype=float), b: wp.array2d(dtype=wp.vec3), n: int, x: float, s: Pair):
    i = wp.tid()
    v, m, q, w = b[i, 0], wp.mat33(x), wp.quat(x, x, x, x), LONG(x)
    u, h, c = wp.uint32(n), wp.zeros(shape=3, dtype=int), n > 0
    for k in range(n):
        if a[k] > x:
            x += v[k]
    a[i] = x + m[0, 1] + w[n]
"""

_ATOMS = """
    0| 1| -1| 2| 3| 17| 0.0| 2.5| -0.0| 1e999| -1e999| 1e-999| 2**31| 2**63| 2**64| -2**63-1|
    10**400| 1j| True| None| ...| ""| "%d %s"| "*/ \\\\ \\0 {0} \\ud800"| b"x"| ()| (1,)| (1, 2)|
    (1, 2.0)| ((), ())| (2, -1)| (x, v)| (a, a)| (None, 1)| []| [1, 2]| {}| {1}| f"{x}"|
    lambda: 0| range(3)| range(10**12)| slice(1)| print| len| int| float| bool| str| type| Any|
    wp| math| math.pi| math.inf| math.nan| math.sin| np| np.float32| np.float32(1)| np.uint8(3)|
    Colour| Colour.RED| Holder| HELD| HELD.size| LIST| TABLE| TEXT| NOTHING| DATA| UNIT| LONG|
    Pair| Pair()| generic| change| native| main| missing| wp.vec3| wp.mat33| wp.float16|
    wp.Float| wp.array| wp.tid()| wp.array(dtype=float)| wp.float64(1)| wp.int8(1)| wp.uint64(1)|
    wp.float16(1)| wp.bfloat16(1)| wp.vec2()| wp.vec3i()| wp.mat22()| wp.mat44d()|
    wp.transform()| wp.spatial_vector()| wp.spatial_matrix()| wp.static(LIST)|
    wp.static(range(2))| wp.static(1 / 0)| wp.static(TABLE)| wp.static(x)| wp.static(i)
"""
_LOCALS = (
    "a|b|n|x|s|i|v|m|q|w|u|h|c|a[i]|b[i]|b[i, 0]|s.a|s.p|v[0:2]|m[0]|m[:, n]|a.shape|a[1:]|h[:]"
)
ATOMS = [atom.strip() for atom in _ATOMS.split("|")]
LOCALS = _LOCALS.split("|")
USUAL = [*"xxxvvmqwnua", "1", "2.5"]

_EXPRESSIONS = """
    $ + $; $ * $; $ @ $; $ / $; $ // $; $ % $; $ ** $; $ << $; $ & $; -$; +$; ~$; not $; $ < $;
    $ == $; $ is $; $ in $; $ < $ < $; $ and $; $ or $; $ if $ else $; $[$]; $[$, $]; $[$:$];
    $[::$]; $[$:$, $]; $[*$]; $.x; $.shape; $.dtype; $.ndim; $.p; $.ptr; $.__class__; $(); $($);
    $($, $); $(*$); $(**$); $(x=$); ($, $); (*$, $); [$]; [z for z in $]; (z := $); (yield $);
    type($)($); len($); int($); wp.static($); wp.where($, $, $); wp.zeros(shape=$, dtype=$);
    wp.vector($, length=$); wp.matrix($, shape=$); generic($); change($)
"""
_STATEMENTS = """
    $; $; $; x = $; z = $; a[i] = $; z = y = $; z, y = $; [z, (y, x)] = $; *z, y = $; () = $;
    z: $ = $; z: $; x += $; a[$] += $; a[$] = $; v[$] = $; m[$, $] *= $; w[$:$] = $; s.a = $;
    s.p.x -= $; $[$] = $; $.x = $; $[$] += $; z = $|x = z; z = $|z += $; z = $|z[$] = $; return;
    return $; assert $; assert $, $; del x; raise $; break; continue; global LIST; import os;
    from os import path; if $: x = $; while $: break; while $: x = $;
    if c: z = $|else: z = $|a[i] = z; z = $|while c: z = $|a[i] = z; for z in $: x = z;
    for z, y in $: pass; for a[0] in $: pass; for z in range($): x += z;
    for z in range($, $, $): pass; for z in reversed($): pass;
    for z in range(3): x = wp.static($)|else: pass; with $ as z: pass; try: $|finally: pass;
    def inner(): return x; class Inner: pass; match $:| case 1: pass
"""
_OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "**",
    "@",
    "<<",
    "&",
    "<",
    "==",
    "=",
    "+=",
    ",",
    ".",
    ":",
]
_KEYWORDS = ["dtype", "shape", "length", "x", "a", "value", "n"]


def _atom(random):
    return f"({random.choice(random.choice([ATOMS, LOCALS]))})"


def _fill(random, template, depth):
    return re.sub(r"\$", lambda _: _expression(random, depth), template.strip())


def _expression(random, depth):
    if depth <= 0 or random.random() < 0.5:
        return _atom(random)
    if random.random() < 0.3:
        return builtin_call(random)
    return f"({_fill(random, random.choice(_EXPRESSIONS.split(';')), depth - 1)})"


def builtin_call(random):
    """Any builtin or constructor, with arguments that may or may not suit it."""
    types = (
        name for name, value in vars(wp).items() if "_rs_type" in getattr(value, "__dict__", ())
    )
    name = random.choice(sorted({*BUILTINS, *types} & set(vars(wp))))
    count = random.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4])
    args = [_atom(random) if random.random() < 0.4 else random.choice(USUAL) for _ in range(count)]
    args = args[:1] * len(args) if random.random() < 0.3 else args
    args += [f"{random.choice(_KEYWORDS)}={_atom(random)}"] * (random.random() < 0.15)
    return f"wp.{name}({', '.join(args)})"


def _statements(random):
    template = random.choice(_STATEMENTS.split(";")).replace("|", "\n")
    return ast.parse(_fill(random, template, random.choice([0, 1, 1, 2]))).body


def _in_tree(random, source):
    tree = ast.parse(source)
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    function = random.choice(functions)
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    values = [node for node in nodes if isinstance(node, ast.expr)]
    if random.random() < 0.08:
        param = random.choice(function.args.args)
        param.annotation = ast.parse(random.choice(ATOMS), mode="eval").body
    elif random.random() < 0.5 or not values:
        body = random.choice([n for n in (function, *nodes) if type(getattr(n, "body", 0)) is list])
        at, moved = random.randint(0, len(body.body)), random.choice(function.body)
        new = random.choice([[], [copy.deepcopy(moved)], *[_statements(random)] * 4])
        body.body[at : at + (not new)] = new
    else:
        victim = random.choice(values)
        new = ast.parse(_expression(random, 2), mode="eval").body
        new = copy.deepcopy(random.choice([new, random.choice(values)]))
        victim.__class__, victim.__dict__ = type(new), vars(new)
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n"


def _in_tokens(random, source):
    start = source.index("wp.tid()")
    tokens = list(re.finditer(r"[\w.]+|[-+*/%<>=&|^,]+", source))
    victim = random.choice([token for token in tokens if token.start() > start] or tokens)
    others = [random.choice(tokens)[0], random.choice(_OPERATORS), random.choice(ATOMS), ""]
    return source[: victim.start()] + random.choice(others) + source[victim.end() :]


def with_call(random):
    """The small kernel with one more call, whose result is used."""
    use = random.choice(["pass", "print(z)", "print(generic(z))"])
    return f"{SMALL}    z = {builtin_call(random)}\n    {use}\n"


def with_statement(random):
    """The small kernel with some odd statement at its end."""
    while True:
        try:
            tree = ast.parse(SMALL)
            tree.body[0].body[-1:-1] = _statements(random)
            return _valid(ast.unparse(tree) + "\n")
        except SyntaxError:
            continue


def mutate(random, source):
    """Source with one change, which Python still accepts."""
    while True:
        try:
            return _valid(random.choice([_in_tree, _in_tree, _in_tokens])(random, source))
        except SyntaxError:
            continue


def _valid(source):
    compile(source, "<mutant>", "exec")
    return source
