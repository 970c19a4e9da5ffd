"""The optimisation loop that both detectors use."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from inspectline_models.errors import RecipeError
from inspectline_training.progress import track

_WARM_UP_STEPS = 20
_LARGEST_GRADIENT = 2.0


def prepare_torch(seed: int) -> torch.device:
    """Seed torch and choose where it trains."""
    torch.manual_seed(seed)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # statistics fitted in TF32 would not match the graph
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulating it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def optimise(
    description: str,
    optimiser: torch.optim.Optimizer,
    steps: int,
    loss_at: Callable[[int], Tensor],
    anneal: bool = True,
) -> None:
    """Run a fixed number of steps: no data is looked at to choose when to stop."""

    def factor(step: int) -> float:
        cosine = 0.5 + 0.5 * math.cos(math.pi * step / max(steps, 1))
        return min((step + 1) / _WARM_UP_STEPS, cosine) if anneal else 1.0

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
    parameters = [each for group in optimiser.param_groups for each in group["params"]]
    for step in track(range(steps), description):
        optimiser.zero_grad()
        loss_at(step).backward()
        torch.nn.utils.clip_grad_norm_(parameters, _LARGEST_GRADIENT)
        optimiser.step()
        schedule.step()
    if not all(parameter.isfinite().all() for parameter in parameters):
        raise RecipeError("training diverged; no recipe was written")
