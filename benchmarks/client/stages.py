"""Run by suites.py in a new process: times the stages of a humanoid's step that use no tiles."""

import importlib.resources
import json
import time

import mujoco
import mujoco_warp
import numpy as np
import warp as wp

STAGES = ("kinematics", "collision", "com_vel", "passive", "rne")

path = importlib.resources.files("mujoco_warp") / "test_data/humanoid/humanoid.xml"
model = mujoco.MjModel.from_xml_path(str(path))
state = mujoco.MjData(model)
mujoco.mj_step(model, state, 200)
mujoco.mj_forward(model, state)
with wp.ScopedDevice("cpu"):
    m, d = mujoco_warp.put_model(model), mujoco_warp.put_data(model, state, nworld=256)
    d.xpos.zero_()
    d.qfrc_bias.zero_()
    seconds = []
    for _ in range(30):
        started = time.perf_counter()
        for stage in STAGES:
            getattr(mujoco_warp, stage)(m, d)
        seconds.append(time.perf_counter() - started)
    np.testing.assert_allclose(d.xpos.numpy()[-1], state.xpos, atol=1e-5)
    np.testing.assert_allclose(d.qfrc_bias.numpy()[-1], state.qfrc_bias, atol=1e-3)
print(json.dumps([seconds[0], sorted(seconds)[len(seconds) // 2]]))
