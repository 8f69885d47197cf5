"""Trains the demo model from nothing and saves it as a diffusers folder.

    python -m tools.demo_model.train WORK_DIR models/demo

Each stage leaves its result in WORK_DIR and is skipped when that exists. A stopped stage goes on from its checkpoint.
"""

import argparse
import multiprocessing
import random
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor, nn
from torch.nn import functional
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from tools.demo_model import scenes
from tools.demo_model.muon import fit, save_whole
from tools.seeded import write_json

VAE_STEPS, DECODER_STEPS, DENOISER_STEPS = 3400, 7000, 5600
PICTURES = 7200
LATENT_CHANNELS, TEXT_WIDTH, CONTEXT = 8, 64, 77


def seed(value: int) -> random.Random:
    torch.manual_seed(value)
    torch.set_flush_denormal(True)
    return random.Random(value)


def vocabulary() -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Byte-pair merges that make one token of each known word. Other words fall apart into letters."""
    words = [[*word[:-1], word[-1] + "</w>"] for word in scenes.WORDS]
    merges = []
    while long_words := [word for word in words if len(word) > 1]:
        pair = long_words[0][-2], long_words[0][-1]
        merges.append(pair)
        for word in long_words:
            if tuple(word[-2:]) == pair:
                word[-2:] = ["".join(pair)]
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(c + "</w>" for c in letters), *map("".join, merges), "<|startoftext|>", "<|endoftext|>"]
    return {token: i for i, token in enumerate(tokens)}, merges


def new_vae() -> AutoencoderKL:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(16, 24, 48, 64),
        layers_per_block=1,
        latent_channels=LATENT_CHANNELS,
        norm_num_groups=4,
        sample_size=scenes.SIDE,
    ).to(memory_format=torch.channels_last)


def new_denoiser() -> nn.ModuleDict:
    size = len(vocabulary()[0])
    text = CLIPTextConfig(
        vocab_size=size,
        hidden_size=TEXT_WIDTH,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT,
        bos_token_id=size - 2,
        eos_token_id=size - 1,
        pad_token_id=size - 1,
    )
    unet = UNet2DConditionModel(
        sample_size=scenes.SIDE // 8,
        in_channels=LATENT_CHANNELS,
        out_channels=LATENT_CHANNELS,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(64, 80, 96),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=TEXT_WIDTH,
        attention_head_dim=2,
    )
    for name, parameter in unet.named_parameters():
        if name.endswith(("conv2.weight", "conv_out.weight")):
            nn.init.zeros_(parameter)
    return nn.ModuleDict({"text_encoder": CLIPTextModel(text), "unet": unet.to(memory_format=torch.channels_last)})


def new_scheduler() -> DDIMScheduler:
    # More noise at the end than Stable Diffusion has: flat colours show through its last step.
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.02,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )


def paint(chosen: list[scenes.Scene], rng: random.Random) -> Tensor:
    pixels = torch.from_numpy(np.stack([np.asarray(scenes.draw(scene, rng)) for scene in chosen]))
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def picture_loss(made: Tensor, wanted: Tensor) -> Tensor:
    """The error of the pixels, and of their slopes, which keeps edges crisp and skies smooth."""
    error = made - wanted
    slopes = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return error.abs().mean() + 4 * error.square().mean() + slopes


def train_vae(work: Path) -> None:
    rng, vae = seed(1), new_vae()

    def loss_at(step: int) -> Tensor:
        # Small crops learn edges quickly; whole pictures then settle the norms' statistics.
        side, count = (48, 8) if step < 0.8 * VAE_STEPS else (scenes.SIDE, 2)
        crops = []
        for picture in paint(rng.choices(scenes.TRAINING_SCENES, k=count), rng):
            left, top = (round(rng.triangular(0, scenes.SIDE - side)) for _ in range(2))
            crops.append(picture[:, top : top + side, left : left + side])
        wanted = torch.stack(crops).contiguous(memory_format=torch.channels_last)
        posterior = vae.encode(wanted).latent_dist
        divergence = posterior.kl().mean() / posterior.mean[0].numel()
        return picture_loss(vae.decode(posterior.sample()).sample, wanted) + 2e-3 * divergence

    fit(work / "vae.pt", vae, loss_at, rng, VAE_STEPS, 3e-3)


def numbered_scene(number: int) -> scenes.Scene:
    return scenes.TRAINING_SCENES[number % len(scenes.TRAINING_SCENES)]


def numbered_pictures(numbers: list[int]) -> Tensor:
    return torch.cat([paint([numbered_scene(n)], random.Random(n)) for n in numbers])


@torch.no_grad()
def encode_pictures(work: Path) -> None:
    vae = new_vae()
    vae.load_state_dict(torch.load(work / "vae.pt"))
    batches = torch.arange(PICTURES).split(4)
    latents = [vae.encode(numbered_pictures(batch.tolist())).latent_dist.mean for batch in batches]
    save_whole(torch.cat(latents), work / "latents.pt")


def train_decoder(work: Path) -> None:
    """Goes on with the decoder alone, on disturbed latents, so that it forgives the denoiser's errors."""
    rng, vae, latents = seed(2), new_vae(), torch.load(work / "latents.pt")
    vae.load_state_dict(torch.load(work / "vae.pt"))
    vae.encoder.requires_grad_(False)
    vae.quant_conv.requires_grad_(False)
    spread = latents.std().item()

    def loss_at(_: int) -> Tensor:
        numbers = rng.sample(range(PICTURES), 2)
        noisy = latents[numbers] + spread * rng.uniform(0, 0.25) * torch.randn_like(latents[numbers])
        made = vae.decode(noisy.contiguous(memory_format=torch.channels_last)).sample
        return picture_loss(made, numbered_pictures(numbers))

    fit(work / "decoder.pt", vae, loss_at, rng, DECODER_STEPS, 1.5e-3)


def train_denoiser(work: Path) -> None:
    rng, model, scheduler = seed(3), new_denoiser(), new_scheduler()
    tokenizer = CLIPTokenizer(*vocabulary())
    latents = torch.load(work / "latents.pt")
    latents /= latents.std()

    def loss_at(_: int) -> Tensor:
        numbers = rng.sample(range(PICTURES), 16)
        captions = [scenes.loose_caption(numbered_scene(n), rng) for n in numbers]
        ids = tokenizer(captions, padding="max_length", max_length=CONTEXT, return_tensors="pt").input_ids
        clean = latents[numbers].contiguous(memory_format=torch.channels_last)
        noise = torch.randn_like(clean)
        timesteps = ((torch.arange(16) + torch.rand(16)) * 62.49).long()
        text = model["text_encoder"](ids).last_hidden_state
        velocity = model["unet"](scheduler.add_noise(clean, noise, timesteps), timesteps, text).sample
        return functional.mse_loss(velocity, scheduler.get_velocity(clean, noise, timesteps))

    fit(work / "denoiser.pt", model, loss_at, rng, DENOISER_STEPS, 2.5e-3)


def save(work: Path, folder: Path) -> None:
    vae, denoiser = new_vae(), new_denoiser()
    vae.load_state_dict(torch.load(work / "decoder.pt"))
    vae.register_to_config(scaling_factor=round(1 / torch.load(work / "latents.pt").std().item(), 5))
    denoiser.load_state_dict(torch.load(work / "denoiser.pt"))
    for name, model in {"vae": vae, **denoiser}.items():
        model.to(memory_format=torch.contiguous_format).half().save_pretrained(folder / name)
    new_scheduler().save_pretrained(folder / "scheduler")

    tokens, merges = vocabulary()
    write_json(folder / "tokenizer/vocab.json", tokens)
    write_json(
        folder / "tokenizer/tokenizer_config.json", {"model_max_length": CONTEXT, "tokenizer_class": "CLIPTokenizer"}
    )
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    index = {
        "_class_name": "StableDiffusionPipeline",
        "_known_words": " ".join(scenes.KEYWORDS),
        "feature_extractor": [None, None],
        "requires_safety_checker": False,
        "safety_checker": [None, None],
        "scheduler": ["diffusers", "DDIMScheduler"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
        "unet": ["diffusers", "UNet2DConditionModel"],
        "vae": ["diffusers", "AutoencoderKL"],
    }
    write_json(folder / "model_index.json", index)


STAGES = {"vae": train_vae, "latents": encode_pictures, "decoder": train_decoder, "denoiser": train_denoiser}


def run_stage(name: str, work: Path, threads: int) -> None:
    if not (work / f"{name}.pt").exists():
        torch.set_num_threads(threads)
        STAGES[name](work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    run_stage("vae", args.work, 2)
    run_stage("latents", args.work, 2)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(run_stage, [("decoder", args.work, 1), ("denoiser", args.work, 1)])
    save(args.work, args.folder)


if __name__ == "__main__":
    main()
