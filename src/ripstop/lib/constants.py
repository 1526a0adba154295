"""Mathematical constants. In a kernel each is a literal, with the precision of its context."""

import math

__all__ = [
    "HALF_PI",
    "INF",
    "LN2",
    "LN10",
    "LOG2E",
    "LOG10E",
    "NAN",
    "PHI",
    "PI",
    "TAU",
    "E",
    "e",
    "half_pi",
    "inf",
    "ln2",
    "ln10",
    "log2e",
    "log10e",
    "nan",
    "phi",
    "pi",
    "tau",
]  # fmt: skip

E = e = math.e
HALF_PI = half_pi = math.pi / 2
INF = inf = math.inf
LN2 = ln2 = 0.6931471805599453
LN10 = ln10 = 2.302585092994046
LOG2E = log2e = 1.4426950408889634
LOG10E = log10e = 0.4342944819032518
NAN = nan = math.nan
PHI = phi = (1 + math.sqrt(5)) / 2
PI = pi = math.pi
TAU = tau = math.tau
