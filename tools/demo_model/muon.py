"""A training loop with orthogonalised momentum (Muon), which needs far fewer steps than Adam alone."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn


def orthogonalise(matrix: Tensor) -> Tensor:
    """Pushes every singular value toward one by Newton-Schulz iteration."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x.T if tall else x


def fit(name: str, model: nn.Module, loss_at: Callable[[int], Tensor], steps: int, rate: float) -> None:
    """Minimises loss_at(step). Hidden matrices take Muon steps; the other parameters take Adam's."""
    trained = {key: p for key, p in model.named_parameters() if p.requires_grad}
    hidden = {
        p: torch.zeros_like(p)
        for key, p in trained.items()
        if p.ndim > 1 and min(p.shape[:2]) >= 16 and "embeddings" not in key
    }
    adam = torch.optim.Adam([p for p in trained.values() if p not in hidden], betas=(0.9, 0.99), fused=True)
    start, average = time.monotonic(), 0.0
    for step in range(steps):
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
        average += (loss.item() - average) / min(step + 1, 50)
        if step % 50 == 9:
            print(f"{name} {step + 1}/{steps}: loss {average:.4f}, {time.monotonic() - start:.0f} s", flush=True)
