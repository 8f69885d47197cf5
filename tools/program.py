"""Calls the gesso program."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tools.seeded import ROOT, Array

BUILD = Path(os.environ.get("GESSO_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "gesso"


def gesso(*arguments: object) -> Any:
    """Runs a command that must succeed, and returns its JSON result."""
    done = subprocess.run([PROGRAM, *map(str, arguments), "--json"], capture_output=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return json.loads(done.stdout)


def input_flags(folder: Path, inputs: Mapping[str, Array]) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    return [f"--input={name}={folder / name}.npy" for name in inputs]


def run_network(model: object, part: str, inputs: Mapping[str, Array], *flags: object) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as folder:
        result = gesso("run", "-m", model, "--part", part, *input_flags(Path(folder), inputs), "-o", folder, *flags)
        return {output["name"]: np.load(output["path"]) for output in result["outputs"]}


def final_latents(model: object, *flags: object) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        gesso("generate", "-m", model, "-o", folder, "--save-latents", f"{folder}/latents.npy", *flags)
        latents: Array = np.load(f"{folder}/latents.npy")
        return latents


def walk_through(vae: str, latents: Array) -> Array:
    """Runs the manual's commands that compile a VAE and decode with it from C."""
    page = (ROOT / "docs/engines.md").read_text().split("## From a VAE to a C program")[1]
    with tempfile.TemporaryDirectory() as folder:
        for name, target in {"build": BUILD, "include": ROOT / "include", "examples": ROOT / "examples"}.items():
            Path(folder, name).symlink_to(target)
        np.save(f"{folder}/latents.npy", latents)
        variables = os.environ | {"VAE": vae, "CHANNELS": str(latents.shape[1])}
        subprocess.run(["sh", "-ec", page.split("```sh")[1].split("```")[0]], cwd=folder, env=variables, check=True)
        return np.asarray(np.load(f"{folder}/pixels.npy"))
