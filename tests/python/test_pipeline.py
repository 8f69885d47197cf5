import copy
import json
import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gesso
import numpy as np
import pytest
from PIL import Image

from tests.cli import addons, families
from tests.cli.mock_hub import NAME, Hub
from tests.cli.pictures import EXPECTED
from tests.cli.support import assert_agrees, refusal
from tests.python.scripts import mask, photo
from tools import cases, program
from tools.pipeline_cases import CASES, HIRES_SCALE, HIRES_STRENGTH, photograph
from tools.seeded import ROOT, write_json

BRIEF = {"num_inference_steps": 2, "width": 24, "height": 16}


def arguments_of(p):
    named = {"prompt": p.prompt, "negative_prompt": p.negative, "width": p.width, "height": p.height, "seed": p.seed}
    return named | {
        "num_inference_steps": p.steps,
        "guidance_scale": p.guidance,
        "sampler": p.sampler,
        "schedule": p.schedule,
    }


def test_the_pixels_are_diffusers_in_each_form(toy, expected):
    pipe, arguments = gesso.Pipeline(toy), arguments_of(cases.PICTURES["odd-size"])
    result = pipe(**arguments)
    [image], flagged = result
    assert image.mode == "RGB" and flagged is None and result["images"] is result[0] is result.images
    assert np.abs(np.asarray(image, int) - expected["pixels"]).max() <= 1
    assert np.abs(pipe(**arguments, output_type="np").images * 255 - expected["pixels"][None]).max() < 1.01


@pytest.mark.parametrize("name", ["inpaint-region", "control-canny", "refine", "hires-latent", "a1111-noise"])
def test_what_gesso_adds(model_of, name):
    case = CASES[name]
    own = {
        "inpaint-region": lambda: {"image": photo(90, 100), "mask_image": mask(90, 100), "padding_mask_crop": 0},
        "control-canny": lambda: {"image": case.hint(case.controls[0]), "control_filter": "canny"},
        "refine": lambda: {"refiner": gesso.Pipeline(model_of("refiner")), "denoising_end": case.refiner_at},
        "hires-latent": lambda: {"hires_scale": HIRES_SCALE, "hires_strength": HIRES_STRENGTH},
        "a1111-noise": lambda: {"image": photo(), "mask_image": mask(), "strength": 0.5, "mask_fill": "noise"},
    }[name]()
    pipe = gesso.Pipeline(model_of(case.family), controlnet=[model_of(control.net) for control in case.controls])
    compat = "a1111" if case.a1111 else None
    assert_agrees(pipe(**arguments_of(case.picture), **own, compat=compat, output_type="latent").images, EXPECTED[name])


def test_an_engine_steers_with_its_own_control_net(model_of):
    case = CASES["control"]
    gesso.Pipeline(model_of("sd1"), control_nets=[model_of("control-sd1")]).save("steered.gesso")
    steering = {"control_image": case.hint(case.controls[0]), "controlnet_conditioning_scale": 0.8}
    latents = gesso.Pipeline("steered.gesso")(**arguments_of(case.picture), **steering, output_type="latent").images
    assert_agrees(latents, EXPECTED["control"])


def test_a_saved_picture_is_the_programs_to_the_byte(pipe, quick):
    generator = gesso.Generator("cuda").manual_seed(4)
    image = pipe("a (house)", generator=generator, sampler="euler", plain_prompt=False, **BRIEF).images[0]
    gesso.save_image(image, Path("new/python.png"))
    flags = ("-s", 4, "--sampler", "euler", "--steps", 2, "--cfg-scale", 7.5, "-W", 24, "-H", 16)
    program.gesso("generate", "-m", quick, "-p", "a (house)", *flags, "-o", "program.png")
    assert Path("new/python.png").read_bytes() == Path("program.png").read_bytes()
    assert gesso.load_image("program.png").info["parameters"] == Image.open("program.png").text["parameters"]


def test_the_manuals_examples(folder_of):
    Path("model.safetensors").symlink_to(folder_of("sd1"))  # a single file would be taken for 512 pixels
    Path("loras").mkdir()
    addons.lora("kohya", "loras/ink.safetensors")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(example, names)
    assert all(Path(name).exists() for name in ("house.png", "fox.png", "model.gesso", "step-3.png"))


def test_a_generator_moves_on_and_no_seed_is_a_new_one(pipe):
    def seeds(**arguments):
        return [image.info["seed"] for image in pipe(["a", "b"], num_images_per_prompt=2, **BRIEF, **arguments).images]

    generator = gesso.manual_seed(10)
    assert seeds(generator=generator) + seeds(generator=generator) == list(range(10, 18))
    assert seeds(seed=10) == [10, 11, 12, 13]
    assert seeds() != seeds()


def test_a_picture_may_come_in_any_form(pipe):
    grey = photograph(24, 16)[..., 0]
    Image.fromarray(grey).save("grey.png")
    forms = [grey, grey[..., None] / 255, np.dstack([grey] * 3)[None], "grey.png", Image.open("grey.png").convert("P")]
    forms += [Image.fromarray(grey.astype(np.uint16) * 257), Image.fromarray(grey).convert("RGBA")]
    results = pipe("a", forms, generator=[gesso.manual_seed(1) for _ in forms], **BRIEF, output_type="np").images
    assert len(results) == len(forms) and (results == results[0]).all()


@pytest.mark.parametrize("name", ["sd2", "sdxl"])
def test_a_clip_skip_holds_for_one_call_wherever_the_current_folder_is(folder_of, monkeypatch, name):
    shutil.copytree(folder_of(name), "own")
    pipe, arguments = gesso.Pipeline("own"), arguments_of(cases.FAMILY_PICTURE) | {"output_type": "latent"}
    monkeypatch.chdir("/")
    assert_agrees(pipe(**arguments, clip_skip=1).images, families.EXPECTED[f"{name}/clip-skip-3"])
    assert_agrees(pipe(**arguments).images, families.EXPECTED[f"{name}/picture"])


def test_a_model_starts_with_its_own_scheduler(folder_of, file_of, caplog):
    assert isinstance(gesso.Pipeline(file_of("sd1")).scheduler, gesso.PNDMScheduler)
    assert repr(gesso.Pipeline(file_of("sdxl")).scheduler) == "EulerDiscreteScheduler(timestep_spacing='leading')"
    assert "Steps: 4, Sampler: LCM" in gesso.Pipeline(folder_of("lcm"))("a").images[0].info["parameters"]
    config = shutil.copytree(folder_of("tiny"), Path("own")) / "scheduler/scheduler_config.json"
    write_json(config, json.loads(config.read_text()) | {"_class_name": "DEISMultistepScheduler"})
    assert isinstance(gesso.Pipeline("own").scheduler, gesso.PNDMScheduler)
    assert "DEISMultistepScheduler, which gesso lacks" in caplog.text


def test_a_model_from_the_hub_shows_its_download_and_brings_its_scheduler(toy, monkeypatch, tmp_path, capsys):
    files = {str(path.relative_to(toy)): path.read_bytes() for path in toy.rglob("*.*")}
    config = "scheduler/scheduler_config.json"
    files[config] = files[config].replace(b"PNDM", b"HeunDiscrete")
    with Hub(files) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        for name, value in {"HF_ENDPOINT": hub.front.url, "HF_HOME": str(tmp_path), "no_proxy": "*"}.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(gesso.HubError):
            gesso.Pipeline.from_pretrained(NAME, local_files_only=True)
        assert not hub.requests
        assert isinstance(gesso.Pipeline.from_pretrained(NAME).scheduler, gesso.HeunDiscreteScheduler)
    assert "unet/diffusion_pytorch_model.safetensors: 100%" in capsys.readouterr().err


def test_an_exception_carries_the_librarys_message(pipe, quick):
    Path("cut.gesso").write_bytes(quick.read_bytes()[:1000])
    for model, kind in (("absent.ckpt", FileNotFoundError), ("cut.gesso", gesso.BadFileError)):
        with pytest.raises(kind) as raised:
            gesso.Engine(model)
        assert isinstance(raised.value, gesso.Error)
        assert refusal("generate", "-m", model, "-p", "a") == f"gesso: {raised.value}\n"


def test_the_librarys_warnings_are_logged(pipe, caplog):
    pipe("a", photo(), Image.new("1", (56, 40), 1), **BRIEF)
    assert (
        "gesso",
        logging.WARNING,
        "the mask covers the whole picture, so none of it is kept",
    ) in caplog.record_tuples


def test_the_device_is_where_the_unet_runs(quick):
    assert gesso.Pipeline(quick, device="cpu,vae_decoder=auto").device == "cpu"


def test_the_device_is_the_card_that_was_chosen(quick, card):
    """In a process of its own, since the driver's test double must be found as that starts."""
    source = "import sys, gesso; print(*(gesso.Pipeline(sys.argv[1], device=d).device for d in sys.argv[2:]))"
    command = [sys.executable, "-c", source, quick, "auto", "cuda,unet=cpu", "cpu,unet=cuda"]
    assert subprocess.check_output(command, text=True).split() == ["cuda:0", "cpu", "cuda:0"]


def test_a_device_is_passed_on_and_a_refusal_changes_nothing(pipe):
    assert pipe.to("cpu").device == "cpu"
    with pytest.raises(gesso.Error, match="abacus:1"):
        pipe.to("abacus:1")
    with pytest.raises(gesso.NotFoundError):
        pipe.load_lora_weights("absent.safetensors")
    assert (pipe.device, pipe.get_active_adapters(), pipe("a", **BRIEF).images[0].size) == ("cpu", [], (24, 16))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"prompt": None}, TypeError, "prompt must be a string"),
        ({"prompt": ["a", 1]}, TypeError, "prompt must be a string"),
        ({"prompt": []}, ValueError, "prompt has 0 values"),
        ({"prompt": "a\0b"}, ValueError, "null character"),
        ({"prompt": ["a", "b", "c"], "negative_prompt": ["a", "b"]}, ValueError, "2 values, for 3 prompts"),
        ({"width": "64"}, TypeError, "width must be a whole number"),
        ({"width": 2**32 + 64}, ValueError, "width is out of range"),
        ({"width": 30}, gesso.InvalidArgumentError, "use 24 or 32"),
        ({"num_inference_steps": 0}, gesso.InvalidArgumentError, "steps"),
        ({"num_images_per_prompt": 10**9}, ValueError, "from 1 to 10000"),
        ({"guidance_scale": float("nan")}, gesso.InvalidArgumentError, "finite"),
        ({"generator": 42}, TypeError, "generator must be"),
        ({"generator": [gesso.Generator()] * 2}, ValueError, "2 generators for 1"),
        ({"generator": gesso.Generator(), "seed": 1}, ValueError, "not both"),
        ({"image": 3}, TypeError, "image must be a PIL image"),
        ({"image": np.zeros((3, 16, 24))}, ValueError, "channels last"),
        ({"image": np.zeros((0, 24, 3))}, ValueError, "its shape is"),
        ({"image": np.full((16, 24, 3), -1.0)}, ValueError, "from 0 to 1"),
        ({"image": np.zeros((16, 24, 3), int)}, TypeError, "floats or uint8"),
        ({"image": "absent.png"}, FileNotFoundError, "absent.png"),
        ({"mask_image": mask()}, gesso.InvalidArgumentError, "needs a picture"),
        ({"strength": 0.5}, ValueError, "needs an image"),
        ({"control_image": photo()}, gesso.InvalidArgumentError, "no controlnet"),
        ({"control_image": [photo()] * 9}, gesso.InvalidArgumentError, "up to 8"),
        ({"sigmas": "14,0"}, TypeError, "sigmas must be a list"),
        ({"outpaint": [1, 2, 3, 4, 5]}, ValueError, "must have 4 values"),
        ({"rng": "gpu"}, ValueError, "one of cuda, cpu"),
        ({"vae_tiling": "no"}, TypeError, "True or False"),
        ({"refiner": 1234}, TypeError, "a Pipeline"),
        ({"on_preview": 1234}, TypeError, "no option 'on_preview'"),
        ({"sigma_count": 9}, TypeError, "no option 'sigma_count'"),
        ({"hires_scael": 2}, TypeError, "did you mean 'hires_scale'"),
        ({"steps": 2}, TypeError, "did you mean 'num_inference_steps'"),
        ({"output_type": "pt"}, ValueError, "pil, np, latent"),
        ({"callback_on_step_end": 1}, TypeError, "a function"),
        ({"latents": np.zeros((1, 4, 2, 3))}, gesso.UnsupportedError, "latents"),
        ({"prompt_2": "another"}, gesso.UnsupportedError, "prompt_2"),
        ({"guess_mode": True}, gesso.UnsupportedError, "guess_mode"),
        ({"denoising_end": 0.5}, gesso.UnsupportedError, "needs refiner="),
        ({"denoising_start": 0.5, "image": photo()}, gesso.UnsupportedError, "what a call with denoising_end"),
    ],
)
def test_a_wrong_argument_is_an_exception(pipe, arguments, error, words):
    with pytest.raises(error, match=words):
        pipe(**{"prompt": "a"} | BRIEF | arguments)


def test_what_cannot_be_honoured_is_refused(pipe, quick):
    begun = pipe("a", denoising_end=0.5, output_type="latent", **BRIEF).images
    with pytest.raises(gesso.UnsupportedError, match="its prompt cannot differ"):
        pipe("another", begun, denoising_start=0.5)
    for change in ({"solver_order": 3}, {"prediction_type": "v_prediction"}, {"beta_schedule": "linear"}):
        pipe.scheduler = gesso.DPMSolverMultistepScheduler(**change)
        with pytest.raises(gesso.UnsupportedError):
            pipe("a", **BRIEF)
    for option in ({"safety_checker": object()}, {"cache_dir": "hub"}, {"revision": "fp16"}):
        with pytest.raises(gesso.UnsupportedError, match=next(iter(option))):
            gesso.Pipeline.from_pretrained(quick, **option)
    with pytest.raises(TypeError):
        copy.deepcopy(pipe)
