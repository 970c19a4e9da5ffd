"""The paper's gradient heatmap. It needs torch, so the recipe keeps the network's weights."""

import safetensors.torch
import torch
from pydantic import TypeAdapter

from inspectline_models.arrays import Floats, Samples
from inspectline_models.errors import UsageError
from inspectline_models.networks.layers import local_mean
from inspectline_models.networks.mcd import Architecture, McdNetwork
from inspectline_models.networks.pruning import shape_as_pruned
from inspectline_models.networks.teacher import Teacher
from inspectline_models.recipe import Recipe

_WEIGHTS, _ARCHITECTURE = "training/network.safetensors", "training/architecture.json"
_ADAPTER = TypeAdapter(Architecture)


def network_files(network: McdNetwork) -> dict[str, bytes]:
    weights = {name: each.cpu().contiguous() for name, each in network.state_dict().items()}
    return {
        _WEIGHTS: safetensors.torch.save(weights),
        _ARCHITECTURE: _ADAPTER.dump_json(network.architecture),
    }


def load_network(recipe: Recipe) -> McdNetwork:
    if _WEIGHTS not in recipe.files:
        raise UsageError(
            f"gradient heatmaps are for MCD recipes; {recipe.name} has no such network"
        )
    architecture = _ADAPTER.validate_json(recipe.files[_ARCHITECTURE])
    weights = safetensors.torch.load(recipe.files[_WEIGHTS])
    teacher = Teacher(architecture.teacher, architecture.strides, pretrained=False)
    shape_as_pruned(teacher.model, architecture.teacher_share)
    shape = recipe.manifest.input.own_shapes[0]
    network = McdNetwork(architecture, teacher, shape, weights.get("region"))
    network.load_state_dict(weights)
    return network.requires_grad_(False).eval()


def gradient_maps(network: McdNetwork, samples: Samples) -> Floats:
    """(C, H, W): how much the score moves with each sample, lightly smoothed."""
    capture = torch.tensor(samples[None], dtype=torch.float32, requires_grad=True)
    (gradient,) = torch.autograd.grad(network(capture)[0].sum(), capture)
    maps: Floats = local_mean(gradient.abs())[0].numpy()
    return maps
