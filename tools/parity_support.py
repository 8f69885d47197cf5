"""What the groups of parity checks share: the form of a result, room for files, and published models from the hub."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from skimage import data

from tools import program
from tools.reference import models
from tools.seeded import CACHE, Array

# A check's name, and its error, with its limit if that is not the usual one; or why it was skipped.
Results = Iterator[tuple[str, float | str] | tuple[str, float, float]]
SD_VAES = ("stabilityai/sd-vae-ft-mse", "stabilityai/sd-vae-ft-ema")


def scratch() -> tempfile.TemporaryDirectory[str]:
    """Not under /tmp, which may be memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE)


def hub_refusal(name: str) -> str | None:
    """Has gesso fetch the model. Returns its message if the hub refuses."""
    try:
        program.gesso("inspect", name, "--precision", "fp32", "-q")
    except RuntimeError as refusal:
        if "model hub" not in str(refusal) and "HF_HUB_OFFLINE" not in str(refusal):
            raise
        return str(refusal).strip()
    return None


def is_served(name: str) -> bool:
    """For a model that gesso does not open by its name."""
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except OSError:
        return False
    return True


@cache
def served_vae() -> Path | None:
    """A folder whose "vae" is a published one."""
    for name in SD_VAES:
        if not hub_refusal(name):
            folder = CACHE / "seeded" / name.split("/")[1]
            for file in ("config.json", "diffusion_pytorch_model.safetensors"):
                huggingface_hub.hf_hub_download(name, file, local_dir=folder / "vae")
            return folder
    return None


def inputs_from_a_photograph(pipe: Any) -> tuple[dict[str, Array], dict[str, Array]]:
    """A VAE's inputs: a photograph of 256x256 for its encoder, and the mean that diffusers encodes for its decoder."""
    pixels = {"sample": (data.astronaut()[::2, ::2].transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32)}
    mean, _ = np.split(models.run_network(pipe, "vae_encoder", pixels)["latent_parameters"], 2, axis=1)
    return pixels, {"latent_sample": mean}
