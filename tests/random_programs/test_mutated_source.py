"""Damaged source gives a kernel or a CompileError, and never an internal exception or a hang.

RIPSTOP_FUZZ_SECONDS and RIPSTOP_FUZZ_SEED make long runs, as for random programs.
"""

import collections
import contextlib
import random
import signal

import pytest
from random_programs import mutations, programs
from random_programs.seeds import for_seeds
from support.snippets import define

import ripstop as wp
from ripstop.compiler.facts import Facts
from ripstop.toolchain.clang import CpuCompiler
from ripstop.toolchain.cuda import ClangCuda, Nvrtc

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

MUTANTS = {
    "call": (mutations.with_call, 150),
    "statement": (mutations.with_statement, 200),
    "small kernel": (lambda chooser: mutations.mutate(chooser, mutations.SMALL), 150),
    "program": (lambda chooser: mutations.mutate(chooser, programs.data_flow(chooser).source), 25),
}
COMPILERS = (CpuCompiler(), CpuCompiler(), Nvrtc(90), ClangCuda(90))


@contextlib.contextmanager
def no_hang():
    def stop(*_):
        pytest.fail("the compiler is still working after 20 s of CPU time")

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 20)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def outcome(source, names, compiler):
    try:
        kernel = define(source, **names)["main"]
    except (NameError, AttributeError, TypeError, ArithmeticError, wp.CompileError):
        return "bad annotation"  # Python evaluates those itself.
    try:
        if kernel.is_generic:
            return "generic"
        compilation = kernel.compilation()
        compilation.generate("cpu", Facts())
    except wp.CompileError as error:
        assert "<snippet" in str(error), "the error does not say where"
        return "refused"
    if compiler is None:
        return "emitted"
    compilation.build(compiler, Facts())
    return "compiled"


@pytest.mark.parametrize("style", MUTANTS)
def test_a_mutant_compiles_or_is_refused(style):
    (mutant, count), names = MUTANTS[style], define(mutations.PRELUDE)
    tally = collections.Counter()

    def one(seed):
        chooser = random.Random(seed)
        source = mutant(chooser)
        compiler = chooser.choice(COMPILERS) if tally["emitted"] >= 25 * tally["compiled"] else None
        try:
            with no_hang():
                tally[outcome(source, names, compiler)] += 1
        except BaseException as error:
            error.add_note(source)
            raise

    for_seeds(one, count)
    print(f"\n{style}: {dict(tally)}")
    assert tally["compiled"] and tally["refused"] > tally["bad annotation"], tally
