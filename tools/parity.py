"""Compares gesso with diffusers and ONNX Runtime, live.

    python -m tools.parity [GROUP...]

The groups are the keys of GROUPS. One that raises an exception counts as a failure, and the others still run.
"""

import sys
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import diffusers
import numpy as np
from PIL import Image

from tools import cases, parity_addons, parity_families, parity_fast, parity_int8, parity_onnx, program
from tools.cases import Picture
from tools.gpu_check.parity import gpu_peer
from tools.parity_outliers import outliers
from tools.parity_support import SD_VAES, Results, hub_refusal, inputs_from_a_photograph
from tools.pipeline_cases import CASES
from tools.reference import models, pipelines
from tools.seeded import AGREEMENT, ROOT, Array, relative_error


def compare_network(model: object, pipe: Any, part: str, inputs: dict[str, Array], *flags: str) -> Results:
    actual = program.run_network(model, part, inputs, *flags)
    size = "x".join(map(str, next(iter(inputs.values())).shape))
    for name, expected in models.run_network(pipe, part, inputs).items():
        yield f"{part} {name} from {size}", relative_error(actual[name], expected)


def compare_picture(model: object, pipe: Any, p: Picture) -> Results:
    error = relative_error(program.final_latents(model, *p.flags()), models.paint(pipe, p))
    yield f"latents at {p.width}x{p.height}, {p.steps} steps of {p.sampler} {p.schedule}, {p.prompt[:12]!r}", error


def networks() -> Results:
    folder = models.seeded_folder("sd15", models.FULL)
    pipe = models.load(folder)
    for size in ((512, 512), (136, 72)):
        for part, inputs in cases.network_inputs(models.FULL, *size).items():
            yield from compare_network(folder, pipe, part, inputs)


def pictures() -> Results:
    folder = models.seeded_folder("sd15", models.FULL)
    pipe = models.load(folder)
    chosen = [Picture(width=512, height=512, steps=2), Picture(width=136, height=72)]
    chosen += [replace(cases.PICTURES[name], width=136, height=72, steps=3) for name in ("accents", "cjk", "emoji")]
    for picture in chosen:
        yield from compare_picture(folder, pipe, picture)


def demo() -> Results:
    pipe = models.load(ROOT / "models/demo")
    documents = {"unet/config.json": pipe.unet.config, "text_encoder/config.json": pipe.text_encoder.config.to_dict()}
    for part, inputs in cases.network_inputs(documents, 128, 128).items():
        yield from compare_network("demo", pipe, part, inputs)
    for picture in (Picture(), Picture("a blue tent in the snow", "night", sampler="euler", schedule="linspace")):
        yield from compare_picture("demo", pipe, replace(picture, width=128, height=128))


def real_vae(*names: str) -> Results:
    for name in names:
        if refusal := hub_refusal(name):
            yield name, refusal
            continue
        pipe = SimpleNamespace(vae=diffusers.AutoencoderKL.from_pretrained(name))
        pixels, latents = inputs_from_a_photograph(pipe)
        yield from compare_network(name, pipe, "vae_encoder", pixels, "--precision=fp32")
        yield from compare_network(name, pipe, "vae_decoder", latents, "--precision=fp32")
        decoded = program.run_network(name, "vae_decoder", latents, "--precision=fp32")["sample"][0]
        levels = ((decoded.transpose(1, 2, 0).clip(-1, 1) + 1) * 127.5).round().astype(np.uint8)
        Image.fromarray(levels).save(program.BUILD / f"{name.split('/')[1]}.png")
        for weight in pipe.vae.parameters():  # the manual's engine keeps its kernels in fp16
            weight.data = weight.data.half().float() if weight.ndim > 1 else weight.data
        expected = models.run_network(pipe, "vae_decoder", latents)["sample"]
        yield (
            f"{name}: the manual's C program",
            relative_error(program.walk_through(name, latents["latent_sample"]), expected),
        )


def every_pipeline() -> Results:
    """At toy width."""
    for name, case in CASES.items():
        first_picture = case.first_picture(pipelines.folder_of) if case.rounds_midway else None
        yield name, relative_error(case.latents(pipelines.folder_of), pipelines.paint(case, first_picture))


GROUPS: dict[str, Callable[[], Results]] = {
    "networks": networks,
    "pictures": pictures,
    "demo": demo,
    "real-vae": lambda: real_vae(*SD_VAES),
    "sdxl-vae": lambda: real_vae("stabilityai/sdxl-vae"),
    "outliers": outliers,
    "lora": parity_addons.loras,
    "pipelines": every_pipeline,
    **parity_families.GROUPS,
    **parity_fast.GROUPS,
    **parity_onnx.GROUPS,
    **parity_int8.GROUPS,
    "gpu-peer": gpu_peer,
}


def run_group(group: str, counts: Counter[str]) -> None:
    for result in GROUPS[group]():
        name, error = result[0], result[1]
        if isinstance(error, str):
            verdict, detail = "skipped", error
        else:
            limit = result[2] if len(result) == 3 else AGREEMENT
            verdict, detail = "passed" if error <= limit else "failed", f"{error:.1e}"
        counts[verdict] += 1
        print(f"{verdict:8}{group}: {name}: {detail}", flush=True)


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"there is no group {unknown.pop()}; they are {', '.join(GROUPS)}")
    counts = Counter(passed=0, failed=0, skipped=0)
    for group in sys.argv[1:] or GROUPS:
        try:
            run_group(group, counts)
        except Exception as problem:
            traceback.print_exc()
            counts["failed"] += 1
            print(f"{'failed':8}{group}: cut short by {type(problem).__name__}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    sys.exit(counts["failed"] > 0)


if __name__ == "__main__":
    main()
