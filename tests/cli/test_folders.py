"""Field case 8: a diffusers folder's weights in every variant and sharding, on disk and on the hub."""

import shutil
from pathlib import Path

import pytest

from tests.cli.families import assert_paints, weights, write
from tests.cli.mock_hub import COMMIT, NAME, Hub
from tests.cli.support import QUICK, refusal, run
from tools import seeded
from tools.program import gesso

STEM = "diffusion_pytorch_model"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 3438167540\n"


@pytest.fixture
def unet(folder_of):
    """The UNet's folder in a pipeline of the test's own, with no weights in it."""
    shutil.copytree(folder_of("tiny"), "tiny")
    Path(f"tiny/unet/{STEM}.safetensors").unlink()
    return Path("tiny/unet")


def shard(folder, index_name, shard_name):
    tensors = weights("tiny", "unet")
    places = {name: shard_name % (1 + i % 2) for i, name in enumerate(tensors)}
    for file in set(places.values()):
        write({name: tensor for name, tensor in tensors.items() if places[name] == file}, folder / file)
    seeded.write_json(folder / index_name, {"metadata": {}, "weight_map": places})


@pytest.mark.parametrize(
    "ending", ["fp16.safetensors", "bf16.safetensors", "non_ema.safetensors", "my-own.safetensors"]
)
def test_the_only_variant_is_taken_and_named(unet, ending):
    write(weights("tiny", "unet"), unet / f"{STEM}.{ending}")
    assert f"weights from tiny/unet/{STEM}.{ending}" in run("generate", "-m", "tiny", *QUICK).stderr
    assert_paints("tiny", "tiny", "--precision", "fp32")


@pytest.mark.parametrize(
    ("index", "shards"),
    [
        ("safetensors.index.json", "-%05d-of-00002.safetensors"),
        ("safetensors.index.fp16.json", ".fp16-%05d-of-00002.safetensors"),
        ("safetensors.fp16.index.json", "-%05d-of-00002.fp16.safetensors"),
    ],
)
def test_shards(unet, index, shards):
    shard(unet, f"{STEM}.{index}", STEM + shards)
    assert_paints("tiny", "tiny")
    (unet / (STEM + shards % 2)).unlink()
    assert f"its shard {STEM + shards % 2} is missing" in refusal("generate", "-m", "tiny", *QUICK, "-q")


def test_an_index_names_only_files_beside_it(unet):
    seeded.write_json(unet / f"{STEM}.safetensors.index.json", {"weight_map": {"a": f"../vae/{STEM}.safetensors"}})
    assert "not a file beside it" in refusal("inspect", "tiny")


def test_the_precision_picks_the_variant_and_real_weights_beat_a_pointer(unet):
    right = weights("tiny", "unet")
    write({name: 0 * tensor for name, tensor in right.items()}, unet / f"{STEM}.non_ema.safetensors")
    write(right, unet / f"{STEM}.safetensors")
    assert_paints("tiny", "tiny")
    write(right, unet / f"{STEM}.fp16.safetensors")
    assert f"{STEM}.fp16.safetensors" in run("generate", "-m", "tiny", *QUICK).stderr
    assert f"{STEM}.safetensors" in run("generate", "-m", "tiny", *QUICK, "--precision", "fp32").stderr
    (unet / f"{STEM}.fp16.safetensors").write_bytes(LFS_POINTER)
    assert_paints("tiny", "tiny")


def test_a_folder_of_checkpoints_names_them(file_of):
    Path("mine.safetensors").symlink_to(file_of("tiny"))
    assert "one of its files: mine.safetensors" in refusal("generate", "-m", ".", *QUICK)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub({}) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", hub.front.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "*")
        yield hub


def fetched(hub):
    return sorted(request.path.split(f"{COMMIT}/")[1] for request in hub.downloads())


def test_the_hub_sends_only_the_chosen_shards(unet, hub, monkeypatch):
    shard(unet, f"{STEM}.safetensors.index.fp16.json", f"{STEM}.fp16-%05d-of-00002.safetensors")
    hub.files |= {str(path.relative_to("tiny")): path.read_bytes() for path in Path("tiny").rglob("*.*")}
    needed = sorted(name for name in hub.files if name.endswith(".safetensors"))
    hub.files |= dict.fromkeys(
        (f"unet/{STEM}.safetensors", f"unet/{STEM}.fp16.bin", f"vae/{STEM}.bin", "unet/model.onnx"), b"x"
    )
    assert_paints(NAME, "tiny")
    assert fetched(hub) == needed
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_paints(NAME, "tiny")


def test_a_single_file_on_the_hub_comes_with_its_config(file_of, hub):
    hub.files |= {
        "v2/a.safetensors": file_of("sd2").read_bytes(),
        "v2/a.yaml": b"model: {params: {parameterization: v, unet_config: {params: {}}}}",
        "v2/b.ckpt": b"large",
    }
    assert "a.safetensors, b.ckpt" in refusal("inspect", f"{NAME}/v2")
    assert "has no file c.ckpt" in refusal("inspect", f"{NAME}/v2/c.ckpt")
    assert_paints(f"{NAME}/v2/a.safetensors", "sd2")
    assert gesso("inspect", file_of("tiny"), "--vae", f"{NAME}/v2/a.safetensors")["width"] == 512
    assert fetched(hub) == ["v2/a.safetensors", "v2/a.yaml"]
