"""The one training loop: AdamW, warm-up then linear decay, averaged weights, resumable."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mien.core.files import atomic_path

SECONDS_BETWEEN_CHECKPOINTS = 60


@dataclass(frozen=True)
class Task:
    """What to learn. A batch is a named tuple of tensors, the network's input first."""

    network: nn.Module
    draw_batch: Callable[[np.random.Generator, float], Any]  # (random source, share done)
    loss: Callable[[Any, Any], dict[str, Tensor]]  # (output, batch) -> terms to add
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    # Of the learning rate, by parameter name; what was pretrained should change less.
    rate_share: Callable[[str], float] = lambda name: 0.6 if name.startswith("backbone.") else 1.0


def fit(
    task: Task,
    steps: int,
    checkpoint: Path,
    *,
    device: str = "cpu",
    seed: int = 0,
    on_step: Callable[[int, dict[str, float]], None] = lambda step, losses: None,
) -> nn.Module:
    """Train to `steps`, going on from `checkpoint` if it exists; return the averaged network."""
    network = task.network.to(device, memory_format=torch.channels_last).train()
    average = copy.deepcopy(network).eval()
    optimiser = _optimiser(network, task)
    done = _restore(checkpoint, network, average, optimiser) if checkpoint.exists() else 0
    current, averaged = (
        [value for value in module.state_dict().values() if value.is_floating_point()]
        for module in (network, average)
    )
    saved_at = time.monotonic()
    for step in range(done, steps):
        progress = step / steps
        # Seeding by step makes a resumed run draw what an unbroken one would.
        batch = task.draw_batch(np.random.default_rng([seed, step]), progress)
        batch = type(batch)(*(part.to(device) for part in batch))
        pace = min((step + 1) / min(200, 0.1 * steps + 1), 1.0, (1.005 - progress) / 0.8)
        for group in optimiser.param_groups:
            group["lr"] = task.learning_rate * group["share"] * pace
        terms = task.loss(network(batch[0]), batch)
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0, error_if_nonfinite=True, foreach=True)
        optimiser.step()
        if step % 4 == 3 or step + 1 == steps:
            torch._foreach_lerp_(averaged, current, min(1.0, max(0.01, 40 / (step + 1))))
        if step + 1 == steps or time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            _save(checkpoint, step + 1, network, average, optimiser)
            saved_at = time.monotonic()
        on_step(step + 1, {name: term.item() for name, term in terms.items()})
    return average


def _optimiser(network: nn.Module, task: Task) -> torch.optim.AdamW:
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            groups.setdefault((task.rate_share(name), parameter.ndim > 1), []).append(parameter)
    settings = [
        {"params": group, "share": share, "weight_decay": task.weight_decay * big}
        for (share, big), group in groups.items()
    ]
    return torch.optim.AdamW(settings, betas=(0.9, 0.99), fused=True)


def _part(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.split("/", 1)[1]: v for k, v in tensors.items() if k.startswith(f"{prefix}/")}


def _save(
    path: Path, step: int, network: nn.Module, average: nn.Module, optimiser: torch.optim.AdamW
) -> None:
    parts = {"network": network.state_dict(), "average": average.state_dict()}
    parts |= {f"optimiser{i}": state for i, state in optimiser.state_dict()["state"].items()}
    tensors = {
        f"{name}/{k}": v.contiguous() for name, part in parts.items() for k, v in part.items()
    }
    with atomic_path(path) as partial:
        save_file(tensors | {"step": torch.tensor(step)}, partial)


def _restore(
    path: Path, network: nn.Module, average: nn.Module, optimiser: torch.optim.AdamW
) -> int:
    tensors = load_file(path)
    network.load_state_dict(_part(tensors, "network"))
    average.load_state_dict(_part(tensors, "average"))
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for i, parameter in enumerate(parameters):
        # The fused step needs each moment laid out in memory as its parameter is.
        optimiser.state[parameter] = {
            name: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(parameter)
            for name, value in _part(tensors, f"optimiser{i}").items()
        }
    return int(tensors["step"])
