"""The training loop that every recipe shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import cos, isfinite, pi

import torch

from tritree.model.errors import TritreeError
from tritree.model.progress import progress_bar


def fit(
    optimizer: torch.optim.Optimizer,
    loss: Callable[[float], torch.Tensor],
    steps: int,
    *,
    warm_up: float = 0.05,
    after_step: Callable[[], object] | None = None,
    description: str = "training",
) -> float:
    """Minimise ``loss(progress)``, where progress goes from 0 towards 1; return its recent mean.

    Each group's learning rate rises over the first ``warm_up`` of the steps, then falls to zero
    along a cosine. ``after_step`` runs without gradients after each update, to clamp weights, say.
    """
    if steps < 1:
        raise TritreeError(f"training needs at least one step, not {steps}")

    def rate(step: int) -> float:
        return min(1, (step + 1) / (warm_up * steps + 1)) * (1 + cos(pi * step / steps)) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    mean = 0.0
    with progress_bar(steps, description, "step") as bar:
        for step in range(steps):
            optimizer.zero_grad()
            value = loss(step / steps)
            if not isfinite(number := value.item()):
                raise TritreeError(f"training diverged: the loss is {number} at step {step}")
            torch.autograd.backward(value)
            optimizer.step()
            schedule.step()
            if after_step:
                with torch.no_grad():
                    after_step()
            mean += (number - mean) / min(step + 1, 50)
            bar.set_postfix_str(f"loss {mean:.4f}", refresh=False)
            bar.update()
    return mean


@contextmanager
def one_thread() -> Iterator[None]:
    """For small tensors, more threads gain little, and on a busy machine they lose a lot."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def shuffled_batches(count: int, size: int) -> Iterator[torch.Tensor]:
    """Endless batches of indices below ``count``, in a new order on each pass."""
    size = min(size, count)
    while True:
        yield from torch.randperm(count)[: count - count % size].view(-1, size)
