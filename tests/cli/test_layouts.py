"""The published files' names and shapes, at full size, in sparse files."""

import shutil
from pathlib import Path

import pytest

from tools import layouts
from tools.program import gesso

pytestmark = pytest.mark.skipif(not layouts.LAYOUTS.exists(), reason=f"{layouts.LAYOUTS} is absent")

ONE, BOTH, SECOND = ["text_encoder"], ["text_encoder", "text_encoder_2"], ["text_encoder_2"]
REST = ["unet", "vae_encoder", "vae_decoder"]
# The family, the text encoders, and the side of its pictures.
SINGLE_FILES = {
    "sd15-pruned-emaonly": ("sd1", ONE, 512),
    "sd15-pruned-with-ema": ("sd1", ONE, 512),
    "sd15-inpainting": ("sd1", ONE, 512),
    "sd21": ("sd2", ONE, 512),
    "sd2-inpainting": ("sd2", ONE, 512),
    "sdxl-base": ("sdxl", BOTH, 1024),
    "sdxl-refiner": ("sdxl-refiner", SECOND, 1024),
    "ssd-1b": ("sdxl", BOTH, 1024),
    "segmind-vega": ("sdxl", BOTH, 1024),
}
FOLDERS = {
    "sd15": ("sd1", "sd15", "diffusers-vae-old-names", 512),
    "sd21": ("sd2", "sd21", "diffusers-vae-old-names", 768),
    "sdxl-base": ("sdxl", "sdxl", "diffusers-vae", 1024),
}
VAES = ["vae-ldm", "diffusers-vae", "diffusers-vae-old-names"]
ADD_ONS = {
    "lora-kohya-sd15": ("lora", "sd1"),
    "lora-kohya-sdxl": ("lora", "sdxl"),
    "embedding-sd15": ("embedding", "sd1"),
    "controlnet-sd15-diffusers": ("controlnet", "sd1"),
    "controlnet-sd15-ldm": ("controlnet", "sd1"),
}
COMPONENTS = [path.stem for path in layouts.LAYOUTS.glob("diffusers-sd*.tsv")]


def sparse(name, path="model.safetensors"):
    return layouts.write(Path(path), layouts.read(name))


def bound(*arguments):
    """`inspect` checks every weight's shape, and binds each part at the model's own size."""
    found = gesso("inspect", *arguments)
    assert found["unused_tensors"] == 0 and all(part["working_bytes"] for part in found["parts"])
    return found, [part["name"] for part in found["parts"]]


def test_every_layout_is_covered():
    assert {path.stem for path in layouts.LAYOUTS.glob("*.tsv")} == {*SINGLE_FILES, *VAES, *ADD_ONS, *COMPONENTS}


@pytest.mark.parametrize("name", SINGLE_FILES)
def test_a_single_file(name):
    family, encoders, side = SINGLE_FILES[name]
    found, parts = bound(sparse(name))
    assert (found["kind"], found["family"], parts, found["width"]) == ("checkpoint", family, encoders + REST, side)
    assert found["has_ema"] == name.endswith("with-ema")
    if found["has_ema"]:
        bound("model.safetensors", "--ema")


def published_folder(name):
    _, stem, vae, _ = FOLDERS[name]
    shutil.copytree(layouts.CONFIGS / name, name, copy_function=shutil.copyfile)
    for folder in (Path(name), *Path(name).iterdir()):
        folder.chmod(0o755)
    sparse(vae, f"{name}/vae/diffusion_pytorch_model.safetensors")
    for layout in (layout for layout in COMPONENTS if layout.startswith(f"diffusers-{stem}-")):
        component = layout.split("-")[2]
        sparse(layout, f"{name}/{component}/{'diffusion_pytorch_' * (component == 'unet')}model.fp16.safetensors")
    return name


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder(name):
    found, _ = bound(published_folder(name))
    assert (found["family"], found["width"]) == (FOLDERS[name][0], FOLDERS[name][3])


@pytest.mark.parametrize("name", VAES + COMPONENTS)
def test_a_component_alone(name):
    found, parts = bound(sparse(name))
    assert parts == (REST[1:] if name in VAES else [name.split("-")[2]])


@pytest.mark.parametrize("name", ADD_ONS)
def test_an_add_on(name):
    found = gesso("inspect", sparse(name))
    assert (found["kind"], found["family"], found["tensors"]) == (*ADD_ONS[name], len(layouts.read(name)))


@pytest.mark.parametrize("name", ["controlnet-sd15-diffusers", "controlnet-sd15-ldm"])
def test_a_control_net_fits_its_family(name):
    _, parts = bound(sparse("sd15-pruned-emaonly"), "--control-net", sparse(name, "control.safetensors"))
    assert parts == [*ONE, *REST, "controlnet"]


def listing(model, part, *flags):
    """The graph as it was built, with every attribute, such as the number of heads."""
    gesso("inspect", model, "--part", part, "--dump-ir", "ir", *flags)
    return Path(f"ir/{part}.00-built.ir").read_text()


@pytest.mark.parametrize(
    ("layout", "name"), [("sd15-pruned-emaonly", "sd15"), ("sd21", "sd21"), ("sdxl-base", "sdxl-base")]
)
def test_a_single_file_gives_the_graphs_of_the_published_configs(layout, name):
    single, folder = sparse(layout), published_folder(name)
    flags = ("--prediction", "v") if name == "sd21" else ()
    for part in SINGLE_FILES[layout][1] + REST:
        assert listing(single, part, *flags) == listing(folder, part)


@pytest.mark.parametrize(
    ("layout", "config", "said"),
    [
        ("sd15-pruned-emaonly", "v1-inference", "SD 1.x, 512x512, epsilon"),
        ("sd15-inpainting", "v1-inpainting-inference", "SD 1.x, for inpainting, 512x512, epsilon"),
        ("sd21", "v2-inference", "SD 2.x, 512x512, epsilon"),
        ("sd21", "v2-inference-v", "SD 2.x, 768x768, v"),
        ("sd2-inpainting", "v2-inpainting-inference", "SD 2.x, for inpainting, 512x512, epsilon"),
        ("sdxl-base", "sd_xl_base", "SDXL, 1024x1024, epsilon"),
        ("sdxl-refiner", "sd_xl_refiner", "SDXL refiner, 1024x1024, epsilon"),
    ],
)
def test_a_published_config(layout, config, said):
    found, _ = bound(sparse(layout), "--config", layouts.CONFIGS / f"ldm/{config}.yaml")
    assert found["summary"] == f"{said} prediction (from {config}.yaml)"
