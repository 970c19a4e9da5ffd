"""The student, and its disagreement with the teacher."""

import torch
from torch import Tensor, nn

from inspectline_models.networks.layers import convolution_block

Stage = tuple[tuple[int, int], ...]  # (width, stride) of each 3x3 convolution
_CONTEXT_WIDTH = 64


class Student(nn.Module):
    """Predicts the teacher's standardised features, one stage for each.

    With `context`, the last prediction also reads the teacher's features through a bottleneck.
    Pretrained features then help to tell defects from good parts, which matters with few samples.
    """

    def __init__(
        self, channels: int, stages: tuple[Stage, ...], targets: list[int], context: bool
    ) -> None:
        super().__init__()
        self.stages, self.heads = nn.ModuleList(), nn.ModuleList()
        for stage, target in zip(stages, targets, strict=True):
            blocks = nn.Sequential()
            for width, stride in stage:
                blocks.append(convolution_block(channels, width, stride=stride))
                channels = width
            self.stages.append(blocks)
            self.heads.append(nn.Conv2d(channels, target, 1))
        self.context = None
        if context:
            self.context = nn.Sequential(
                convolution_block(channels + targets[-1], _CONTEXT_WIDTH, kernel=1),
                convolution_block(_CONTEXT_WIDTH, _CONTEXT_WIDTH),
                convolution_block(_CONTEXT_WIDTH, _CONTEXT_WIDTH),
                nn.Conv2d(_CONTEXT_WIDTH, targets[-1], 1),
            )

    def forward(self, images: Tensor, teacher_features: list[Tensor]) -> list[Tensor]:
        predictions, hidden = [], images
        for stage, head, target in zip(self.stages, self.heads, teacher_features, strict=True):
            # Teachers that pool round odd sizes down, where a strided convolution rounds up.
            hidden = stage(hidden)[:, :, : target.shape[2], : target.shape[3]]
            predictions.append(head(hidden))
        if self.context is not None:
            both = torch.cat([teacher_features[-1], hidden], dim=1)
            predictions[-1] = predictions[-1] + self.context(both)
        return predictions


def disagreement(
    teacher: Tensor, student: Tensor, over: tuple[int, ...] = (1,)
) -> tuple[Tensor, Tensor]:
    """The RMS distance and 1 - cosine, at each location or `over` more axes."""
    teacher, student = teacher.float(), student.float()
    teacher_energy = (teacher * teacher).mean(over, keepdim=True)
    student_energy = (student * student).mean(over, keepdim=True)
    product = (teacher * student).mean(over, keepdim=True)
    distance = (teacher_energy + student_energy - 2 * product).clamp(min=1e-6).sqrt()
    return distance, 1 - product / (teacher_energy * student_energy + 1e-12).sqrt()
