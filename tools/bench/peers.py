"""The other runtimes, each set up as its makers advise for latency. Each measurement gets a process of its own:

python -m tools.bench.peers PEER WORK WIDTH HEIGHT THREADS RUNS
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tools.seeded import CACHE, Array, values

os.environ["CI"] = "true"  # turns OpenVINO's telemetry off

Network = Callable[[list[Array]], Array]
MODEL = CACHE / "seeded/sd15"
STEPS = 20


def inputs_for(work: str, width: int, height: int) -> list[Array]:
    cells = height // 8, width // 8
    if work == "decode":
        return [values("latents", (1, 4, *cells))]
    batch = 2 if work == "guided step" else 1
    return [values("sample", (batch, 4, *cells)), np.array([500], np.float32), values("context", (batch, 77, 768))]


def torch_module(work: str) -> Any:
    import diffusers
    import torch

    class Part(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kind: Any = diffusers.AutoencoderKL if work == "decode" else diffusers.UNet2DConditionModel
            self.model = kind.from_pretrained(MODEL / ("vae" if work == "decode" else "unet"), dtype=torch.float32)

        def forward(self, *tensors: torch.Tensor) -> Any:
            return (self.model.decode if work == "decode" else self.model)(*tensors, return_dict=False)[0]

    return Part().eval()


def exported(work: str, width: int, height: int) -> Path:
    """A folder with the network at this fixed size, for OpenVINO and as ONNX. Made on first use."""
    folder = CACHE / "peers" / f"{work.replace(' ', '-')}-{width}x{height}"
    if not (folder / "complete").exists():
        import openvino
        import torch

        folder.mkdir(parents=True, exist_ok=True)
        example = tuple(map(torch.from_numpy, inputs_for(work, width, height)))
        with torch.no_grad():
            program = torch.export.export(torch_module(work), example)
        fixed = openvino.convert_model(program, input=[list(tensor.shape) for tensor in example])
        openvino.save_model(fixed, folder / "model.xml", compress_to_fp16=False)
        torch.onnx.export(program, f=folder / "model.onnx", external_data=True, verbose=False)
        (folder / "complete").touch()
    return folder


def open_openvino(work: str, width: int, height: int, threads: int) -> Network:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    compiled = openvino.Core().compile_model(exported(work, width, height) / "model.xml", "CPU", settings)
    return lambda inputs: compiled(inputs)[0]


def open_onnxruntime(work: str, width: int, height: int, threads: int) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported(work, width, height) / "model.onnx", options)
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def open_pytorch(work: str, width: int, height: int, threads: int) -> Network:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    module = torch_module(work).to(memory_format=torch.channels_last)
    return lambda inputs: module(*map(torch.from_numpy, inputs)).numpy()


PEERS = {"OpenVINO": open_openvino, "ONNX Runtime": open_onnxruntime, "PyTorch": open_pytorch}


def seconds_for(network: Network, inputs: list[Array]) -> float:
    start = time.perf_counter()
    network(inputs)
    return time.perf_counter() - start


def time_picture(peer: str, width: int, height: int, threads: int) -> float:
    """Only the steps and the decoding count. Loading, the prompt and the file are left out, in the peer's favour."""
    total = 0.0
    for work, count in (("guided step", STEPS), ("decode", 1)):
        network, inputs = PEERS[peer](work, width, height, threads), inputs_for(work, width, height)
        total += sum(seconds_for(network, inputs) for _ in range(count))
        del network
    return total


def main() -> None:
    peer, work = sys.argv[1:3]
    width, height, threads, runs = map(int, sys.argv[3:])
    if peer == "export":
        exported(work, width, height)
        seconds = 0.0
    elif work == "picture":
        seconds = time_picture(peer, width, height, threads)
    else:
        network, inputs = PEERS[peer](work, width, height, threads), inputs_for(work, width, height)
        seconds = min(seconds_for(network, inputs) for _ in range(runs))
    print(json.dumps({"seconds": seconds, "memory": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    main()
