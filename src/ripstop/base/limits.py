"""Limits on kernels and launches. docs/errors.md lists them for users."""

MAX_RANK = 4
"""Axes of an array or a launch."""

MAX_DIM = 2**31 - 1
"""Indices along one axis of a launch, since `tid()` gives an int32."""

MAX_LAUNCH_SIZE = 2**62
"""Indices in one launch."""

MAX_BLOCK_DIM = 1024
"""Threads in a block, on every CUDA architecture."""

MAX_ARGUMENT_BYTES = 32764
"""The size of a CUDA kernel's packed arguments."""

MAX_FUNCTION_SIZE = 200_000
"""Syntax nodes, and IR ops, in one function after unrolling and inlining."""

MAX_UNROLL = 4096
"""Iterations of one loop that `static` forces to unroll."""

MAX_NESTING = 500
"""Statements and expressions open at once in one function. Each `elif` opens one more."""

MAX_CALL_DEPTH = 64
"""Functions calling one another in a chain."""

MAX_LOCAL_BYTES = 256 * 1024
"""Large values and local arrays that one thread holds. CUDA allows a thread 512 KiB in all."""
