"""The cache's second level: from source text and a compiler to a binary."""

from __future__ import annotations

from ripstop.toolchain import cache
from ripstop.toolchain.clang import CpuCompiler
from ripstop.toolchain.cuda import ClangCuda, Nvrtc
from ripstop.toolchain.result import Binary, CodeOptions, Resources

Compiler = CpuCompiler | Nvrtc | ClangCuda


def binary_key(compiler: Compiler, source: str, options: CodeOptions) -> str:
    """The name under which the cache holds what a compiler makes of a source."""
    return cache.key("binary", compiler.identity(options), source)


def load_binary(key: str) -> Binary | None:
    """A binary from the cache, or None."""
    entry = cache.load(key)
    if entry is None:
        return None
    header, image = entry
    return Binary(image, header["warnings"], header["ptx"], Resources(*header["resources"]))


def store_binary(key: str, binary: Binary, label: str, target: str) -> None:
    """Add a binary to the cache. `label` and `target` are for listings."""
    header = {"name": label, "target": target, "warnings": binary.warnings}
    cache.store(key, header | {"ptx": binary.ptx, "resources": binary.resources}, binary.image)
