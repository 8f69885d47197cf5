"""LoRAs on full-size SD 1.5, against diffusers and PEFT."""

import tempfile
from pathlib import Path

from tools import program
from tools.cases import Picture
from tools.parity_support import Results
from tools.reference import models, settings
from tools.seeded import relative_error


def compare_loras(name: str, documents: dict[str, object]) -> Results:
    folder, picture = models.seeded_folder(name, documents), Picture(width=136, height=72, steps=3)
    for kind, rank, pattern in (("lora", 32, settings.ATTENTION), ("locon", 8, r"_blocks?\.")):
        with tempfile.TemporaryDirectory() as scratch:
            path = settings.write_lora(Path(scratch), kind, settings.kohya(documents, rank, pattern))
            actual = program.final_latents(folder, *picture.flags(), "--precision=fp32", f"--lora={path}:0.8")
            pipe = models.load(folder)
            settings.put_on(pipe, {path: 0.8})
            yield f"latents with a {kind} of rank {rank}", relative_error(actual, models.paint(pipe, picture))
            del pipe


def loras() -> Results:
    yield from compare_loras("sd15", models.FULL)
