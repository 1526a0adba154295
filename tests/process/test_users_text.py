"""Names, strings and paths stay text: none of them can change the generated code's meaning."""

import runpy

import pytest

import ripstop as wp

NAMES = """
    new delete template this auto double signed register namespace operator union switch goto asm
    main NULL EOF errno linux unix INFINITY __FILE__ __LINE__ __CUDA_ARCH__ _Bool _Pragma defined
    threadIdx warpSize rs RS_INLINE RS_UNLIKELY int32 size body arguments Arguments t thread sqrtf
    memset _ __ v1 x_1 xor bitand typeof π größe 速度 é è
""".split()  # noqa: SIM905
TEXTS = ['"quoted" \\', "*/ int x; /*", "100% %s %n {0} {", "??/", "new\nline", "\0é\U0001f600"]


def define(folder, source):
    folder.mkdir(exist_ok=True)
    (folder / "kernels.py").write_text("import ripstop as wp\n" + source, encoding="utf-8")
    return runpy.run_path(str(folder / "kernels.py"))


@pytest.fixture
def awkward(tmp_path):
    """Each name is a field, a function, its parameter, and a variable that a loop carries."""
    source = "@wp.struct\nclass struct:\n" + "".join(f"    {n}: int\n" for n in NAMES)
    for name in NAMES:
        source += f"@wp.func(inline=False)\ndef {name}({name}: int):\n    return {name} + 1\n"
    source += "@wp.func\ndef total(s: struct):\n    return "
    source += " + ".join(f"{name}(s.{name})" for name in NAMES)
    source += (
        "\n@wp.kernel\ndef static_cast(out: wp.array(dtype=int), const: int):\n    s = struct()\n"
    )
    source += "".join(f"    {name} = out[0] + {at}\n" for at, name in enumerate(NAMES))
    source += "    for do in range(const):\n" + "".join(f"        {n} += do\n" for n in NAMES)
    source += "".join(f"    s.{name} = {name}\n" for name in NAMES)
    return define(tmp_path, source + "    out[0] = total(s)\n")["static_cast"]


def test_names_that_mean_something_in_cpp(device, awkward):
    out = wp.zeros(1, dtype=int)
    wp.launch(awkward, 1, [out, 3])
    assert out.numpy()[0] == sum(at + 0 + 1 + 2 + 1 for at in range(len(NAMES)))


def test_names_that_mean_something_in_cuda(build_cubin, awkward):
    assert build_cubin(awkward).image.startswith(b"\x7fELF")


@pytest.mark.parametrize("name", ["main", "sqrtf", "memset", "new", "速度", '*/ "a" /b\n%s {0}'])
def test_a_kernel_may_have_any_name(device, name):
    @wp.kernel(name=name)
    def anything(out: wp.array(dtype=float)):
        out[wp.tid()] = wp.sqrt(out[0] + 4.0)

    out = wp.zeros(1, dtype=float)
    wp.launch(anything, 1, [out])
    assert out.numpy()[0] == 2
    with pytest.raises(IndexError) as caught:
        wp.launch(anything, 2, [out])
        wp.synchronize()
    assert f"kernel '{name}'" in str(caught.value)


def test_messages_and_paths_come_back_as_they_were_written(device, tmp_path, settings):
    folder = tmp_path / 'it\'s "a" 100% {0} $x é *'
    settings(kernel_cache_dir=folder / "cache", dump_dir=folder / "dump")
    checks = "".join(f"    assert n != {at}, {text!r}  # */ \\\n" for at, text in enumerate(TEXTS))
    kernel = define(folder, f"@wp.kernel\ndef checks(n: int):\n{checks}")["checks"]
    for at, text in enumerate(TEXTS):
        with pytest.raises(AssertionError) as caught:
            wp.launch(kernel, 1, [at])
            wp.synchronize()
        assert f"assertion failed: {text}\n  {folder}/kernels.py:{at + 4}," in str(caught.value)
