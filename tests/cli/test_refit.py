import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import TOY, USAGE, refusal, toy_weights
from tools.program import gesso
from tools.seeded import WEIGHT_FILES, write_safetensors


@pytest.mark.parametrize("component", TOY["weights"])
@pytest.mark.parametrize("every", [1, 7])
def test_refitting_equals_compiling_the_new_weights(own_toy, toy_engine, component, every):
    new = dict(list(toy_weights(component, "new").items())[::every])
    write_safetensors(Path("new.safetensors"), {name: value.astype(np.float32) for name, value in new.items()})
    write_safetensors(own_toy / component / WEIGHT_FILES[component], toy_weights(component) | new)
    gesso("compile", "-m", own_toy, "-o", "compiled.gesso")
    shutil.copy(toy_engine, "a.gesso")
    gesso("refit", "-m", "a.gesso", "--weights", "new.safetensors", "-o", "a.gesso")
    assert Path("a.gesso").read_bytes() == Path("compiled.gesso").read_bytes() != toy_engine.read_bytes()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [("conv_in.wieght", "no weight called conv_in.wieght"), ("conv_out.bias", "is 3, but the network needs 4")],
)
def test_a_wrong_name_or_shape_changes_nothing(toy_engine, wrong, words):
    write_safetensors(Path("new"), {"conv_in.bias": np.ones(32, np.float32), wrong: np.ones(3, np.float32)})
    shutil.copy(toy_engine, "a.gesso")
    assert words in refusal(
        "refit", "-m", "a.gesso", "--part", "unet", "--weights", "new", "-o", "a.gesso", status=USAGE
    )
    assert Path("a.gesso").read_bytes() == toy_engine.read_bytes()
