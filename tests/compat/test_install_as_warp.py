import importlib.util

import pytest


def output(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_every_module_is_ripstops(run_script):
    done = run_script("""
        import importlib, importlib.util, os, sys
        import ripstop
        from ripstop.compat.lookup import OLDER_MODULES
        from ripstop.compat.names import public_names

        real = importlib.util.find_spec("warp")
        assert "warp" not in sys.modules
        ripstop.install_as_warp()
        assert importlib.util.find_spec("warp").origin == ripstop.__file__
        ripstop.install_as_warp()

        for path in sorted({*public_names(), *OLDER_MODULES} - {""}):
            assert importlib.util.find_spec(f"warp.{path}"), path
            assert importlib.import_module(f"warp.{path}") is sys.modules[f"ripstop.{path}"]
            assert importlib.util.find_spec(f"warp.{path}"), path
        assert importlib.util.find_spec("warp.tests") is None
        for name in ("warp.examples", "warp._src.codegen", "warp.types.model"):
            try:
                importlib.import_module(name)
            except ModuleNotFoundError as error:
                assert error.name == name
            else:
                raise AssertionError(name)

        import warp.config, warp.optim.linear, warp.utils
        from warp._src import context, types
        from warp.config import max_unroll
        from warp.optim import Adam
        from warp.types import vector

        assert warp.kernel is ripstop.kernel and vector(3, float) is warp.vec3
        assert context.runtime.tape is None and context.Kernel is ripstop.Kernel
        assert types.type_is_float(types.type_scalar_type(warp.mat33d))
        warp.config.serial = True
        assert ripstop.config.serial
        ripstop.install_as_warp()
        if real:
            files = [vars(module).get("__file__") or "" for module in list(sys.modules.values())]
            folder = os.path.dirname(real.origin) + os.sep
            assert not [file for file in files if file.startswith(folder)]
        print(warp.__version__, warp.config.version, ripstop.__version__ != warp.__version__)
    """)
    assert output(done) == ["1.20.1", "1.20.1", "True"]


def test_it_refuses_once_another_warp_is_imported(run_script, tmp_path):
    (tmp_path / "warp.py").write_text("theirs = True")
    done = run_script("""
        import ripstop, warp
        try:
            ripstop.install_as_warp()
        except ripstop.Error as error:
            print(error)
        import warp
        assert warp.theirs
    """)
    assert f"Warp was already imported, from {tmp_path}/warp.py" in " ".join(output(done))


@pytest.mark.skipif(not importlib.util.find_spec("mujoco_warp"), reason="needs mujoco-warp")
def test_mujoco_warp_imports(run_script):
    done = run_script("""
        import ripstop
        ripstop.install_as_warp()
        from mujoco_warp._src import math
        print(isinstance(math.mul_quat, ripstop.Function))
    """)
    assert output(done) == ["True"]
