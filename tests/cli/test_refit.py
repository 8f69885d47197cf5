"""`gesso refit`, which must give what compiling the new weights gives."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.cli import families
from tests.cli.engine_format import manifest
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


def stored_weights(path):
    parts = manifest(Path(path).read_bytes())["parts"]
    return {(part, name): w["xxh3"] for part in parts for name, w in parts[part]["weights"].items()}


@pytest.mark.parametrize("name", ["sd1", "sd2", "sdxl", "refiner"])
@pytest.mark.parametrize("every", [1, 7])
def test_a_checkpoints_own_names(file_of, name, every):
    new = {key: -value for key, value in list(families.original(name).items())[::every] if value.dtype.kind == "f"}
    changed = families.write(families.original(name) | new, "changed")
    for source, engine in ((file_of(name), "a.gesso"), (changed, "compiled.gesso")):
        gesso("compile", "-m", source, *families.stated(name), "-o", engine)
    gesso("refit", "-m", "a.gesso", "--weights", families.write(new), "-o", "b.gesso")
    assert stored_weights("b.gesso") == stored_weights("compiled.gesso") != stored_weights("a.gesso")


def test_a_vae_file_replaces_both_halves_and_a_part_takes_only_its_own(file_of):
    vae = {key: -value for key, value in families.only(families.original("sd1"), families.VAE).items()}
    gesso("compile", "-m", file_of("sd1"), "-o", "a.gesso")
    gesso("compile", "-m", file_of("sd1"), "--vae", families.write(vae, "vae"), "-o", "compiled.gesso")
    gesso("refit", "-m", "a.gesso", "--weights", "vae", "-o", "b.gesso")
    assert stored_weights("b.gesso") == stored_weights("compiled.gesso")
    gesso("refit", "-m", "b.gesso", "--weights", file_of("sd1"), "--part", "vae_decoder", "-o", "c.gesso")
    assert {part for (part, _), _ in stored_weights("c.gesso").items() - stored_weights("a.gesso").items()} == {
        "vae_encoder"
    }


@pytest.mark.parametrize("wrong", ["decoder.conv_in.wieght", "first_stage_model.encoder.nothing", "unet.nothing"])
def test_a_wrong_name_is_found_without_a_part(toy_engine, wrong):
    families.write({"decoder.conv_out.bias": np.ones(3, np.float32), wrong: np.ones(3, np.float32)}, "new")
    assert wrong in refusal("refit", "-m", toy_engine, "--weights", "new", "-o", "a.gesso", status=USAGE)
