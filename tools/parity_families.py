"""The parity checks of the families, of single files, and of what `gesso convert` writes."""

import shutil
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from tools import cases, layouts, original_names, program, seeded
from tools.cases import Picture
from tools.parity_support import Results, scratch
from tools.reference import families, models
from tools.seeded import Array, relative_error


def compare(name: str, model: Path, pipe: Any, *flags: object) -> float:
    """By a picture's final latents; or by the UNet's output, for a model that needs more than a prompt."""
    if name not in cases.NEED_A_PICTURE:
        actual = program.final_latents(model, *cases.FAMILY_PICTURE.flags(), *flags)
        return relative_error(actual, models.paint(pipe, cases.FAMILY_PICTURE))
    inputs = cases.family_inputs(name, families.FAMILIES[name])["unet"]
    expected = models.run_network(pipe, "unet", inputs)["out_sample"]
    return relative_error(program.run_network(model, "unet", inputs, *flags)["out_sample"], expected)


def convert_both_ways(name: str, folder: Path, *flags: object) -> Results:
    source, single = families.folder_of(name), folder / "source.safetensors"
    seeded.write_safetensors(single, original_names.single_file(models.recipe(families.FAMILIES[name])))
    flags = (*flags, "--prediction", "v") if name == "sd2" else flags
    said = " ".join([name, *map(str, flags)])

    program.gesso("convert", "-m", single, "--to", "diffusers", "-o", folder / "out", *flags)
    yield (
        f"{said}: diffusers on a single file made a folder",
        compare(name, single, models.load(folder / "out"), *flags),
    )
    written = folder / "out.safetensors"
    program.gesso("convert", "-m", source, "--to", "safetensors", "-o", written, "--precision", "fp16", *flags)
    if name in families.NOT_READ_AS_SINGLE_FILE:
        yield f"{said}: diffusers on a folder made a single file", "diffusers reads no single file of this family"
        return
    pipe = models.load_single_file(written, source)
    yield f"{said}: diffusers on a folder made a single file", compare(name, source, pipe, *flags)


def conversions() -> Results:
    """Diffusers loads what gesso wrote, and gives what gesso gives for the source."""
    for name, *flags in (
        *([name] for name in families.FAMILIES),
        ["sd1", "--clip-skip", "2"],
        ["sd2", "--clip-skip", "3"],
    ):
        with scratch() as folder:
            yield from convert_both_ways(name, Path(folder), *flags)


def write_quantised(path: Path, tensors: dict[str, Array]) -> dict[str, Array]:
    """Writes GGUF, with matrices in Q8_0 where they divide into its blocks. Returns the values that the file holds."""
    writer, kind, held = gguf.GGUFWriter(path, "sdxl"), gguf.GGMLQuantizationType.Q8_0, dict(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and tensor.shape[1] % 32 == 0:
            blocks = gguf.quantize(tensor.astype(np.float32, order="C"), kind)
            writer.add_tensor(name, blocks, raw_dtype=kind)
            held[name] = gguf.dequantize(blocks, kind)
        else:
            writer.add_tensor(name, np.ascontiguousarray(tensor))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return held


def containers() -> Results:
    """Toy SDXL in files that PyTorch, diffusers and gguf wrote."""
    source = families.folder_of("sdxl")
    pipe, tensors = models.load(source), original_names.single_file(models.recipe(families.FAMILIES["sdxl"]))
    with scratch() as name:
        folder = Path(name)
        for zipped in (True, False):
            state = {"state_dict": {key: torch.from_numpy(tensor) for key, tensor in tensors.items()}, "global_step": 1}
            torch.save(state, folder / "a.ckpt", _use_new_zipfile_serialization=zipped)
            yield f".ckpt in the {'zip' if zipped else 'older'} layout", compare("sdxl", folder / "a.ckpt", pipe)
        for safe in (True, False):
            saved = folder / f"saved-{safe}"
            models.load(source).save_pretrained(saved, safe_serialization=safe, variant="fp16", max_shard_size="8MB")
            yield f"a folder of fp16 shards in {'safetensors' if safe else '.bin'}", compare("sdxl", saved, pipe)
        seeded.write_safetensors(folder / "held.safetensors", write_quantised(folder / "a.gguf", tensors))
        pipe = models.load_single_file(folder / "held.safetensors", source)
        yield "GGUF with Q8_0", compare("sdxl", folder / "a.gguf", pipe, "--precision", "fp32")


def widen_when_needed(network: torch.nn.Module) -> None:
    """Makes an fp16 network compute in fp32. Its transformers, most of SDXL, stay in fp16 until each layer runs."""

    def widen(module: torch.nn.Module, *_: object) -> None:
        module.float()

    def narrow(module: torch.nn.Module, *_: object) -> None:
        module.half()

    for name, module in network.named_modules():
        if "transformer_blocks" in name and isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(widen)
            module.register_forward_hook(narrow)
        else:
            for parameter in module.parameters(recurse=False):
                parameter.data = parameter.data.float()


def full_size(layout: str, configs: str, *flags: str) -> Results:
    """A seeded file with the published names and shapes, against from_single_file with the published configs."""
    if not layouts.SHARED.exists():
        yield layout, f"the published layouts and configs are not at {layouts.SHARED}"
        return
    picture = Picture(negative="blurry", width=96, height=64, steps=2)
    with scratch() as name:
        path = layouts.write_seeded(Path(name, f"{layout}.safetensors"), layout)
        actual = program.final_latents(path, *picture.flags(), *flags)
        folder = Path(name, "configs")
        for file in (layouts.CONFIGS / configs).rglob("*.json"):
            copy = folder / file.relative_to(layouts.CONFIGS / configs)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        for tokenizer in folder.glob("tokenizer*"):
            seeded.write_clip_tokenizer(tokenizer)
        pipe = models.load_single_file(path, folder, torch.float16)
        for network in pipe.components.values():
            if isinstance(network, torch.nn.Module):
                widen_when_needed(network)
        yield f"{layout}: latents at 96x64, 2 steps", relative_error(actual, models.paint(pipe, picture))


GROUPS = {
    "convert": conversions,
    "containers": containers,
    "single-sd15": lambda: full_size("sd15-pruned-emaonly", "sd15"),
    "single-sd21": lambda: full_size("sd21", "sd21", "--prediction", "v"),
    "single-sdxl": lambda: full_size("sdxl-base", "sdxl-base"),
}
