import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.cli.pictures import saved
from tests.cli.support import INPUTS, assert_agrees, skip_if_sanitized
from tools.pipeline_cases import photograph
from tools.program import BUILD, gesso, walk_through
from tools.seeded import ROOT


def example(name, *arguments):
    subprocess.run([BUILD / "examples" / name, *arguments], check=True)


def test_picture(toy):
    example("picture", toy, "a house", "c.png")
    gesso("generate", "-m", toy, "-p", "a house", "-s", 42, "-o", "cli.png")
    assert Image.open("c.png").tobytes() == Image.open("cli.png").tobytes()


@pytest.mark.needs("CODECS")
def test_steer(model_of):
    model, net, picture = model_of("lcm"), model_of("control-lcm"), saved("a.jpg", photograph(21, 13))
    example("steer", model, net, picture, "a house", "out")
    flags = ("--control-net", net, "--canny", "-i", picture, "--steps", 20, "--sampler", "dpm++2m", "--cfg-scale", 7)
    gesso("generate", "-m", model, "-p", "a house", "-s", 43, *flags, "-o", "cli.png")
    assert Image.open("out/1.png").tobytes() == Image.open("cli.png").tobytes()


def test_decode_and_enqueue(toy_engine, expected):
    latents = INPUTS["vae_decoder"]["latent_sample"]
    np.save("one.npy", latents)
    np.save("two.npy", np.concatenate([-latents, latents]))
    example("decode", toy_engine, "one.npy", "a.npy")
    example("enqueue", toy_engine, "one.npy", "b.npy", "two.npy", "c.npy")
    for name in "abc":
        assert_agrees(np.load(f"{name}.npy")[-1:], expected["vae_decoder/sample"])


def test_the_libraries_export_only_the_headers_names():
    for flags in (["-D", "libgesso.so"], ["libgesso.a"]):
        listing = subprocess.check_output(["nm", "-g", "--defined-only", *flags], cwd=BUILD, text=True)
        names = {line.split()[2] for line in listing.splitlines() if len(line.split()) == 3}
        assert "gesso_open" in names and all(name.startswith("gesso_") for name in names)


def test_the_walk_from_a_vae_to_a_c_program():
    skip_if_sanitized("has to be linked into the program too")
    gesso("generate", "-m", "demo", "-p", "a red tree", "-W", 256, "-H", 256, "--save-latents", "a.npy", "-o", "a.png")
    scale = json.loads((ROOT / "models/demo/vae/config.json").read_text())["scaling_factor"]
    pixels = (
        walk_through("demo", np.concatenate([np.load("a.npy") / scale] * 2)).clip(-1, 1).transpose(0, 2, 3, 1) + 1
    ) * 127.5
    assert np.abs(pixels - np.asarray(Image.open("a.png"))).max() < 0.51
