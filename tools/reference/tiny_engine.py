"""Writes a tiny engine in the current format, and what diffusers gives for the model in it.

    python -m tools.reference.tiny_engine

Every later release must open it, so an engine that exists is never written again.
"""

import string
import tempfile
from pathlib import Path

import numpy as np

from tools import cases, program, seeded
from tools.reference import models

TOKENS = [*string.ascii_lowercase, *(f"{c}</w>" for c in string.ascii_lowercase), "re", "red</w>"]
TOKENS += ["<|startoftext|>", "<|endoftext|>"]
TINY = models.sd1_documents(
    {
        "vocab_size": len(TOKENS),
        "hidden_size": 12,
        "intermediate_size": 20,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    },
    {
        "block_out_channels": [8, 16],
        "down_block_types": ["DownBlock2D"] * 2,
        "up_block_types": ["UpBlock2D"] * 2,
        "layers_per_block": 1,
        "attention_head_dim": 2,
        "norm_num_groups": 2,
        "cross_attention_dim": 12,
        "sample_size": 8,
    },
    {
        "block_out_channels": [8, 12],
        "down_block_types": ["DownEncoderBlock2D"] * 2,
        "up_block_types": ["UpDecoderBlock2D"] * 2,
        "layers_per_block": 1,
        "norm_num_groups": 2,
        "sample_size": 16,
    },
) | {
    "tokenizer/vocab.json": {token: i for i, token in enumerate(TOKENS)},
    "tokenizer/tokenizer_config.json": {"model_max_length": 77, "tokenizer_class": "CLIPTokenizer"},
}
PROFILE = ["--min-shapes=sample:1x4x4x4", "--opt-shapes=sample:2x4x8x8", "--max-shapes=sample:4x4x16x16"]


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        folder = seeded.write_pipeline(Path(work, "tiny"), models.recipe(TINY))
        (folder / "tokenizer/merges.txt").write_text("#version: 0.2\nr e\nre d</w>\n")
        engine = Path(program.gesso("compile", "-m", folder, *PROFILE, "-o", f"{work}/engine")["path"])
        kept = seeded.ROOT / f"tests/reference/engine-v{program.gesso('inspect', engine)['engine_version']}.gesso"
        with kept.open("xb") as file:
            file.write(engine.read_bytes())
        pipe = models.load(folder)
        latents = models.paint(pipe, cases.TINY_PICTURE)
        decoded = models.run_network(pipe, "vae_decoder", {"latent_sample": latents})["sample"]
        encoded = models.run_network(pipe, "vae_encoder", {"sample": decoded})["latent_parameters"]
        np.savez(kept.with_suffix(".npz"), latents=latents, decoded=decoded, encoded=encoded)


if __name__ == "__main__":
    main()
