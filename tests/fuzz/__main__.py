"""Fuzzes each target for a while. The corpus stays in the build's folder, so a run goes on from the last.

python -m tests.fuzz FOLDER SECONDS [TARGET...]
"""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import seeds
from tools.seeded import ROOT

WORDS_FROM = {
    "safetensors": "src/formats/safetensors.c src/models/addons/*.c src/base/tensor.c",
    "pickle": "src/formats/pytorch.c src/formats/torch_tensor.c src/formats/state_dict.c",
    "gguf": "src/formats/gguf.c",
    "engine": "src/models/engines/engine*.c src/models/parts.c src/base/tensor.c",
    "onnx": "src/onnx/import*.c",
    "listing": "src/ir/op*.c src/ir/listing*.c",
    "configs": "src/models/**/*config.c src/models/networks/clip.c src/models/networks/vae.c src/sampling/training.c",
    "request": "apps/server/a1111*.c apps/server/openai.c apps/server/job_fields.c",
}


def words_of(target):
    """Those that the parser looks for."""
    source = "".join(p.read_text() for pattern in WORDS_FROM.get(target, "").split() for p in ROOT.glob(pattern))
    return sorted(
        {"2147483647", "4294967296", "9223372036854775807", "1e308", *re.findall(r'"([\w.+-]{2,40})"', source)}
    )


def fuzz(folder, seconds, target):
    corpus, log, words = (folder / kind / target for kind in ("corpus", "logs", "words"))
    words.write_text("".join(f'"{word}"\n' for word in words_of(target)))
    variables = os.environ | {"GESSO_FUZZ_WORDS": json.dumps(words_of(target))}
    flags = [f"-max_total_time={seconds}", f"-dict={words}", f"-artifact_prefix={folder}/findings/{target}-"]
    with log.open("w") as output:
        command = [folder / target, "-timeout=20", "-malloc_limit_mb=1024", *flags, corpus]
        done = subprocess.run(command, stderr=output, env=variables)
    lines = re.findall(r"#(\d+)\s.*cov: (\d+)", log.read_text(errors="replace")) or [(0, 0)]
    runs, edges = lines[-1]
    reached = next(int(run) for run, covered in lines if int(covered) >= 0.99 * int(edges))
    outcome = f"see {log}" if done.returncode else "nothing found"
    print(f"{target}: {runs} runs, {edges} edges, 99% of them after {reached} runs; {outcome}", flush=True)
    return done.returncode


def main():
    folder, seconds, targets = Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3:] or seeds.TARGETS
    models = folder / f"models-{os.getpid()}"
    os.environ["GESSO_FUZZ_MODELS"] = str(models)
    for name in ("logs", "words", "findings"):
        (folder / name).mkdir(exist_ok=True)
    try:
        seeds.write_models(models)
        for target in targets:
            seeds.write_seeds(target, models, folder / "corpus" / target)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            sys.exit(any(list(threads.map(lambda target: fuzz(folder, seconds, target), targets))))
    finally:
        shutil.rmtree(models)


if __name__ == "__main__":
    main()
