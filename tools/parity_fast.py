"""The ways to skip work against their references, live, and the published TAESDs where the hub serves them."""

import tempfile
from pathlib import Path

import diffusers

from tools import fast_cases, program, seeded
from tools.parity_support import Results, hub_refusal
from tools.reference import fast, pipelines
from tools.seeded import relative_error

LATENTS = seeded.values("latents", (1, 4, 64, 48))


def decoding_error(model: object, taesd: object) -> float:
    actual = program.run_network(model, "vae_decoder", {"latent_sample": LATENTS}, "--precision=fp32")["sample"]
    return relative_error(actual, fast.decode(taesd, LATENTS))


def shortcuts() -> Results:
    for name, case in fast_cases.CASES.items():
        yield name, relative_error(case.latents(pipelines.folder_of), fast.paint(case))
    with tempfile.TemporaryDirectory() as folder:
        model = fast_cases.write_taesd(Path(folder), "published")
        yield "TAESD at full size, on seeded weights", decoding_error(model, fast.seeded_taesd("published"))


def real_taesd() -> Results:
    for name in ("madebyollin/taesd", "madebyollin/taesdxl"):
        if refusal := hub_refusal(name):
            yield name, refusal
        else:
            yield name, decoding_error(name, diffusers.AutoencoderTiny.from_pretrained(name))


GROUPS = {"fast": shortcuts, "real-taesd": real_taesd}
