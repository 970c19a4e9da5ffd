"""Thinning a ResNet teacher to the channels that matter on one product's captures."""

import copy
import itertools
from typing import Any

import torch
from timm.models.resnet import BasicBlock
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

_RIDGE = 1e-3  # of the mean variance
_CHUNK = 8


def _blocks(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, BasicBlock)]


def _fold_norms(model: nn.Module) -> None:
    """Merge each frozen batch norm into the convolution before it, which speeds training up."""
    for parent in list(model.modules()):
        for (name, first), (norm, second) in itertools.pairwise(list(parent.named_children())):
            if isinstance(first, nn.Conv2d) and type(second) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(first, second).requires_grad_(False))
                setattr(parent, norm, nn.Identity())


def _narrow(block: Any, kept: Tensor) -> None:
    for weights in (block.conv1.weight, block.conv1.bias):
        weights.data = weights[kept]
    block.conv2.weight.data = block.conv2.weight[:, kept]


def shape_as_pruned(model: nn.Module, share: float) -> None:
    """Give `model` the shapes that `prune` would, to load pruned weights into."""
    if share < 1 and _blocks(model):
        _fold_norms(model)
        for block in _blocks(model):
            _narrow(block, torch.arange(round(share * len(block.conv1.weight))))


def _activity(model: nn.Module, module: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """What goes into `module` and what comes out, while `model` reads `images`."""
    seen: list[tuple[Tensor, Tensor]] = []
    with module.register_forward_hook(lambda _, x, y: seen.append((x[0].clone(), y.clone()))):
        model(images)
    return seen[0]


def _most_telling(hidden: Tensor, weights: Tensor, count: int) -> Tensor:
    """Greedily, the channels that best predict all the others, each weighted by its use."""
    covariance = torch.cov(hidden.transpose(0, 1).flatten(1)).double()
    use = weights.double().square().sum((0, 2, 3))
    floor = 1e-6 * covariance.diag().mean() + 1e-30
    kept: list[int] = []
    for _ in range(count):
        gains = (use @ covariance.square()) / (covariance.diag().clamp(min=0) + floor)
        gains[kept] = -1
        kept.append(best := int(gains.argmax()))
        column = covariance[best].clone()
        covariance -= column.outer(column) / (column[best].clamp(min=0) + floor)
    return torch.tensor(sorted(kept), device=hidden.device)


@torch.no_grad()
def prune(model: nn.Module, share: float, images: Tensor) -> None:
    """Keep `share` of each residual block's inner channels, and refit its second convolution.

    Least squares on `images` makes up for the lost channels, so the features keep their meaning.
    A teacher without such blocks stays whole.
    """
    if share == 1 or not _blocks(model):
        return
    _fold_norms(model)
    whole = copy.deepcopy(model)
    for block, original in zip(_blocks(model), _blocks(whole), strict=True):
        hidden = _activity(model, block.conv2, images)[0]
        target = _activity(whole, original.conv2, images)[1]
        kept = _most_telling(hidden, block.conv2.weight, round(share * hidden.shape[1]))
        _narrow(block, kept)
        moments = torch.zeros((), dtype=torch.float64, device=images.device)
        for inputs, outputs in zip(
            hidden[:, kept].split(_CHUNK), target.split(_CHUNK), strict=True
        ):
            columns = [functional.unfold(inputs, 3, padding=1), outputs.flatten(2)]
            rows = torch.cat(columns, 1).transpose(0, 1).flatten(1)
            rows = functional.pad(rows, (0, 0, 1, 0), value=1).double()
            moments = moments + rows @ rows.T
        mean = moments[0, 1:] / moments[0, 0]
        covariance, size = moments[1:, 1:] / moments[0, 0] - mean.outer(mean), 9 * len(kept)
        ridge = _RIDGE * covariance.diag()[:size].mean() + 1e-12
        gram = covariance[:size, :size] + ridge * torch.eye(size, device=images.device)
        weights = torch.linalg.solve(gram, covariance[:size, size:]).T
        block.conv2.weight.copy_(weights.reshape(block.conv2.weight.shape))
        block.conv2.bias.copy_(mean[size:] - weights @ mean[:size])
