"""The builtins, written in the kernel language, with one file for each family."""

from ripstop.lib.atomics import *
from ripstop.lib.decompositions import *
from ripstop.lib.kernel_only import *
from ripstop.lib.matrices import *
from ripstop.lib.noise import *
from ripstop.lib.printing import *
from ripstop.lib.random import *
from ripstop.lib.sampling import *
from ripstop.lib.scalars import *
from ripstop.lib.vectors import *
