"""Shape profiles, passes, and what `inspect` shows of a compiled network."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import INPUTS, QUICK, TOY, USAGE, assert_agrees, refusal, run
from tools.cases import PICTURES
from tools.program import final_latents, gesso, input_flags, run_network
from tools.seeded import ROOT

ODD_SIZE = PICTURES["odd-size"].flags()
PASSES = [
    n.replace("_", "-") for n in re.findall(r"^PASS\((\w+)\)", (ROOT / "src/passes/passes.def").read_text(), re.M)
]


def compile_decoder(toy, *flags):
    return gesso("compile", "-m", toy, "--part", "vae_decoder", "-o", "a.gesso", *flags)


def profile():
    port = gesso("inspect", "a.gesso")["parts"][0]["inputs"][0]
    return [port[corner] for corner in ("min", "opt", "max")]


def shape_flags(*shapes):
    return [f"--{corner}-shapes=latent_sample:{s}" for corner, s in zip(("min", "opt", "max"), shapes, strict=True)]


def test_a_profile_bounds_the_shapes_and_changes_no_byte(toy):
    compile_decoder(toy, *shape_flags("1x4x8x8", "1x4x9x17", "3x4x16x20"))
    assert profile() == [[1, 4, 8, 8], [1, 4, 9, 17], [3, 4, 16, 20]]
    tuned, plain = (run_network(model, "vae_decoder", INPUTS["vae_decoder"])["sample"] for model in ("a.gesso", toy))
    assert tuned.tobytes() == plain.tobytes()
    flags = input_flags(Path("in"), {"latent_sample": np.zeros((1, 4, 8, 21))})
    message = refusal("run", "-m", "a.gesso", *flags, "-o", "out", status=USAGE)
    assert "axis 3 of the input latent_sample is 21, outside the profile's range of 8 to 20" in message


def test_the_reserved_memory_covers_the_range(toy):
    reserved = compile_decoder(toy, *shape_flags("1x4x2x2", "1x4x4x4", "3x4x12x12"))["reserved_bytes"]["vae_decoder"]
    for shape in ("1x4x2x2", "3x4x11x12", "2x4x7x9", "3x4x12x12"):
        [part] = gesso("inspect", "a.gesso", "--shapes", f"latent_sample:{shape}")["parts"]
        assert part["working_bytes"] <= reserved == part["reserved_bytes"]


def test_timings_are_taken_once_and_kept_out_of_the_engine(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    flags = ("compile", "-m", toy, "--part", "vae_decoder", "--image-size", 32)
    assert "tuned" in run(*flags, "-o", "a.gesso").stderr
    assert "tuned" not in run(*flags, "-o", "b.gesso").stderr
    assert "tuned" in run(*flags, "-o", "c.gesso", "-t", 3, "--isa", "portable").stderr
    assert Path("a.gesso").read_bytes() == Path("c.gesso").read_bytes()


def test_the_plain_flags(toy, expected):
    compile_decoder(toy, "--max-batch-size", 8, "--image-size", "48x32")
    assert profile() == [[1, 4, 4, 6], [4, 4, 4, 6], [8, 4, 4, 6]]
    gesso("compile", "-m", toy, "--image-size", 64, "-o", "whole.gesso")
    for name in ("long", "unguided"):
        assert_agrees(final_latents("whole.gesso", *PICTURES[name].flags()), expected[f"picture/{name}"])
    assert "range of 8 to 8" in refusal("generate", "-m", "whole.gesso", *QUICK, status=USAGE)


def test_shapes_are_learned_from_samples(toy):
    for i, shape in enumerate([(2, 4, 9, 3), (1, 4, 5, 4), (7, 4, 6, 8)]):
        input_flags(Path(f"sample{i}"), {"latent_sample": np.zeros(shape, np.float32)})
    compile_decoder(toy, "--shapes-from", "sample0", "sample1", "sample2")
    assert profile() == [[1, 4, 5, 3], [2, 4, 6, 4], [7, 4, 9, 8]]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (shape_flags("2x4x8x8", "1x4x8x8", "4x4x8x8"), "min <= opt <= max"),
        (shape_flags("1x4x8x8", "1x4x8x8", "1x5x8x8"), "the max shapes"),
        (["--opt-shapes=latents:1x4x8x8"], "no input 'latents'"),
        (["--opt-shapes=1x4x8x8"], "such as"),
        (["--min-shapes=latent_sample:1x4x8x8"], "min, opt and max"),
        (["--image-size=100"], "multiple of 8"),
    ],
)
def test_a_bad_profile_is_refused_at_build_time(toy, flags, words):
    assert words in refusal("compile", "-m", toy, "--part", "vae_decoder", "-o", "a.gesso", *flags, status=USAGE)
    assert not Path("a.gesso").exists()


@pytest.mark.parametrize("name", [*PASSES, ",".join(PASSES)], ids=lambda name: "all" if "," in name else name)
def test_any_pass_can_be_left_out(toy, expected, name):
    assert_agrees(final_latents(toy, *ODD_SIZE, "--disable-pass", name), expected["picture/odd-size"])
    decoded = run_network(toy, "vae_decoder", INPUTS["vae_decoder"], "--disable-pass", name)["sample"]
    assert_agrees(decoded, expected["vae_decoder/sample"])


def test_pass_statistics_and_dumps(toy):
    done = run("generate", "-m", toy, *QUICK, "--pass-stats", "--dump-ir", "ir", "--disable-pass", "fuse-concat")
    rewrites = dict(re.findall(r"^unet +(\S+) +(\d+) rewrites.* ms$", done.stderr, re.M))
    assert list(rewrites) == [name for name in PASSES if name != "fuse-concat"]
    assert (rewrites["fuse-geglu"], rewrites["fuse-upsample"]) == ("16", "3")
    assert "gated=1" not in Path("ir/unet.00-built.ir").read_text()
    assert next(Path("ir").glob("unet.*-fuse-geglu.ir")).read_text().count("gated=1") == 16


def test_inspect_lists_layers_and_weights(toy_engine):
    [unet] = gesso("inspect", toy_engine, "--part", "unet", "--layers", "--weights")["parts"]
    assert [port["name"] for port in unet["inputs"]][:3] == list(INPUTS["unet"])
    assert all(layer["offset"] + layer["bytes"] <= unet["working_bytes"] for layer in unet["layers"])
    layer = next(layer for layer in unet["layers"] if layer["name"] == "down_blocks.0.resnets.0.conv1")
    assert (layer["op"], layer["precision"]) == ("conv", "fp16") and layer["kernel"].startswith("winograd")
    weights = {weight["name"]: weight for weight in unet["weights"]}
    assert set(weights) == set(TOY["weights"]["unet"])
    roles = {"conv_in.weight": "kernel", "conv_in.bias": "bias"}
    roles |= {"conv_norm_out.weight": "scale", "conv_norm_out.bias": "shift"}
    for name, role in roles.items():
        assert (weights[name]["layer"], weights[name]["role"]) == (name.split(".")[0], role)
