"""Writes a full-size model, or a ControlNet for SD 1.5, with seeded weights into the user's cache.

python -m tools.bench.seed sd15|sdxl|sd15-control
"""

import sys

from PIL import Image

from tools import pipeline_cases
from tools.reference import families, models, pipelines
from tools.seeded import CACHE

SDXL = families.amended(
    families.xl(families.unet([320, 640, 1280], [0, 1, 1], 2, 2048, transformer_layers_per_block=[1, 2, 10])),
    {
        "unet/config.json": {
            "addition_time_embed_dim": 256,
            "projection_class_embeddings_input_dim": 2816,
            "sample_size": 128,
        },
        "vae/config.json": models.FULL["vae/config.json"] | {"sample_size": 1024},
        "text_encoder/config.json": models.FULL["text_encoder/config.json"],
        "text_encoder_2/config.json": {
            "hidden_size": 1280,
            "intermediate_size": 5120,
            "num_hidden_layers": 32,
            "num_attention_heads": 20,
            "projection_dim": 1280,
        },
    },
)


def write_control_net(name: str) -> None:
    folder = CACHE / "seeded" / name
    if not (folder / "hint.png").exists():
        pipeline_cases.write_control_net(folder, name, pipelines.recipe_beside(models.FULL["unet/config.json"]))
        Image.fromarray(pipeline_cases.photograph(512, 512)).save(folder / "hint.png")


if __name__ == "__main__":
    if sys.argv[1] == "sd15-control":
        write_control_net(sys.argv[1])
    else:
        models.seeded_folder(sys.argv[1], {"sd15": models.FULL, "sdxl": SDXL}[sys.argv[1]])
