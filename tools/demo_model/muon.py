"""A training loop with orthogonalised momentum (Muon), which needs far fewer steps than Adam alone."""

import random
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

CHECKPOINT_EVERY = 200


def orthogonalise(matrix: Tensor) -> Tensor:
    """Pushes every singular value toward one by Newton-Schulz iteration."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.T if tall else x


def save_whole(state: object, path: Path) -> None:
    partial = path.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(path)


def fit(
    result: Path, model: nn.Module, loss_at: Callable[[int], Tensor], rng: random.Random, steps: int, rate: float
) -> None:
    """Minimises loss_at(step), which may draw from rng, and saves the model. A stopped run goes on where it was.

    Hidden matrices take Muon steps; the other parameters take Adam's.
    """
    trained = {key: p for key, p in model.named_parameters() if p.requires_grad}
    hidden = {
        p: torch.zeros_like(p)
        for key, p in trained.items()
        if p.ndim > 1 and min(p.shape[:2]) >= 16 and "embeddings" not in key
    }
    adam = torch.optim.Adam([p for p in trained.values() if p not in hidden], betas=(0.9, 0.99), fused=True)
    checkpoint, first = result.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        first, weights, momenta, adam_state, torch_state, rng_state = torch.load(checkpoint)
        model.load_state_dict(weights)
        hidden = dict(zip(hidden, momenta, strict=True))
        adam.load_state_dict(adam_state)
        torch.set_rng_state(torch_state)
        rng.setstate(rng_state)
    start, average = time.monotonic(), 0.0
    for step in range(first, steps):
        if step % CHECKPOINT_EVERY == 0:
            optimiser = list(hidden.values()), adam.state_dict()
            save_whole((step, model.state_dict(), *optimiser, torch.get_rng_state(), rng.getstate()), checkpoint)
        now = rate * min((step + 1) / 40, 1, (steps - step) / (0.7 * steps))
        model.zero_grad()
        loss = loss_at(step)
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(trained.values(), 1.0)
        adam.param_groups[0]["lr"] = now
        adam.step()
        with torch.no_grad():
            for p, momentum in hidden.items():
                assert p.grad is not None
                momentum.lerp_(p.grad, 0.08)
                update = orthogonalise(p.grad.lerp(momentum, 0.92).flatten(1))
                p.mul_(1 - 0.02 * now).sub_(update.view(p.shape), alpha=0.2 * now * max(update.shape) ** 0.5)
        average += (loss.item() - average) / min(step - first + 1, 50)
        if step % 50 == 9:
            print(f"{result.stem} {step + 1}/{steps}: loss {average:.4f}, {time.monotonic() - start:.0f} s", flush=True)
    save_whole(model.state_dict(), result)
    checkpoint.unlink()
