"""Trained weights with outliers, which seeded ones lack: GPT-2, whose layers have the shapes of CLIP's text encoder.

A few of its activations dwarf the rest, so it shows what the kernels' shortcuts cost on such data.
"""

import tempfile

import torch
import transformers

from tools import program
from tools.parity_support import Results
from tools.seeded import relative_error

NAME = "openai-community/gpt2"
TEXT = "The lighthouse stood on a green hill, and at sunset its keeper climbed the 114 steps to light the lamp. " * 4


def as_text_encoder(gpt2: transformers.GPT2Model) -> transformers.CLIPTextModel:
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12, "vocab_size": 50257}
    clip = transformers.CLIPTextModel(transformers.CLIPTextConfig(**sizes, hidden_act="gelu", eos_token_id=2)).eval()
    clip.embeddings.token_embedding.weight.copy_(gpt2.wte.weight)
    clip.embeddings.position_embedding.weight.copy_(gpt2.wpe.weight[:77])
    clip.final_layer_norm = gpt2.ln_f
    for ours, theirs in zip(clip.encoder.layers, gpt2.h, strict=True):
        ours.layer_norm1, ours.layer_norm2 = theirs.ln_1, theirs.ln_2
        attention, fused = ours.self_attn, theirs.attn.c_attn
        layers = (attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj, ours.mlp.fc1, ours.mlp.fc2)
        sources = list(zip(fused.weight.chunk(3, 1), fused.bias.chunk(3), strict=True))
        sources += [(layer.weight, layer.bias) for layer in (theirs.attn.c_proj, theirs.mlp.c_fc, theirs.mlp.c_proj)]
        for layer, (weight, bias) in zip(layers, sources, strict=True):
            layer.weight.copy_(weight.T)
            layer.bias.copy_(bias)
    return clip.half()


def outliers() -> Results:
    try:
        gpt2, tokenizer = transformers.GPT2Model.from_pretrained(NAME), transformers.AutoTokenizer.from_pretrained(NAME)
    except OSError as refusal:
        yield NAME, str(refusal).splitlines()[0]
        return
    ids = tokenizer(TEXT, return_tensors="pt").input_ids[:, :77]
    with tempfile.TemporaryDirectory() as folder:
        with torch.no_grad():
            clip = as_text_encoder(gpt2)
            clip.save_pretrained(folder)
            expected = clip.float()(ids).last_hidden_state.numpy()
        for isa in (
            device["isa"] for device in program.gesso("devices")["devices"] if device["usable"] and device["isa"]
        ):
            outputs = program.run_network(folder, "text_encoder", {"input_ids": ids.numpy()}, "--isa", isa)
            yield f"GPT-2 as a text encoder, on {isa}", relative_error(outputs["last_hidden_state"], expected)
