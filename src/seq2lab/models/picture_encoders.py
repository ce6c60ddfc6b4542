"""Encoders of pictures. Their S positions are the cells of a square grid, row by row."""

import math
from itertools import pairwise
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.errors import UserError
from seq2lab.models.encoders import Encoded, Encoder
from seq2lab.settings import Rate, Width

PictureSize = Annotated[int, Interval(ge=8, le=1024)]
Grid = Annotated[int, Interval(ge=1, le=64)]


class PictureEncoder(Encoder):
    """The base class of encoders that read pictures. A subclass sets `size` and writes `forward`.

    Its source is pixels [B,3,P,P] from 0 to 1, for P = `picture_size`. It gives `grid` × `grid` states.
    """

    def __init__(self, picture_size: PictureSize, grid: Grid) -> None:
        super().__init__()
        self.picture_size, self.grid = picture_size, grid

    @property
    def source_shape(self) -> tuple[int, ...]:
        """Of one picture."""
        return 3, self.picture_size, self.picture_size

    @staticmethod
    def encoded(states: Tensor) -> Encoded:
        """Pictures have no padding, and C is the mean of the `states` [B,S,D]."""
        return Encoded(states, states.new_ones(states.shape[:2], dtype=torch.bool), states.mean(1))


@register("encoder", "cnn")
class ConvolutionalEncoder(PictureEncoder):
    """A small CNN, trained from scratch: h_j = norm(W feature_j + position_j).

    Each convolution halves the picture and doubles the channels, until it is the size of the grid.
    """

    def __init__(
        self,
        *,
        hidden_size: Width,
        picture_size: PictureSize = 64,
        grid: Grid = 8,
        channels: Width = 24,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__(picture_size, grid)
        halvings = (picture_size // grid).bit_length() - 1
        if halvings < 1 or grid * 2**halvings != picture_size:
            raise UserError(
                f"Halving a picture_size of {picture_size} never gives a grid of {grid}. "
                f"Make model.encoder.picture_size {grid * 4}, {grid * 8} or {grid * 16}."
            )
        self.size = hidden_size
        widths = [3, *(channels * 2**depth for depth in range(halvings))]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(a, b, 4, stride=2, padding=1) for a, b in pairwise(widths)
        )
        for convolution in self.convolutions.children():
            nn.init.kaiming_normal_(convolution.get_parameter("weight"), nonlinearity="relu")
        self.W = nn.Linear(widths[-1], hidden_size)
        self.positions = nn.Parameter(nn.init.normal_(torch.empty(grid * grid, hidden_size), std=0.1))
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, source: Tensor) -> Encoded:
        features = (2 * source - 1).contiguous(memory_format=torch.channels_last)
        for convolution in self.convolutions:
            features = convolution(features).relu()
        cells = features.flatten(2).mT  # [B,S,F]
        return self.encoded(self.norm(self.W(self.dropout(cells)) + self.positions))


@register("encoder", "pretrained")
class PretrainedEncoder(PictureEncoder):
    """h_j = norm(W feature_j) and C = norm(U feature_0), from the features [B,1+S,F] of a frozen `backbone`.

    feature_0 describes the whole picture. With `add_whole`, every cell has it too:
    h_j = norm(W feature_j + U feature_0), and C is their mean.
    The backbone is no part of the network: `sources/backbone.py` runs it once for each picture.
    """

    def __init__(
        self,
        *,
        feature_size: int,
        hidden_size: Width,
        backbone: str = "facebook/dinov2-small",
        picture_size: PictureSize = 224,
        grid: Grid = 7,
        dropout: Rate = 0.0,
        add_whole: bool = False,
    ) -> None:
        super().__init__(picture_size, grid)
        self.size, self.backbone, self.add_whole = hidden_size, backbone, add_whole
        self.W = nn.Linear(feature_size, hidden_size)
        self.U = nn.Linear(feature_size, hidden_size, bias=False)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(hidden_size)

    @property
    def source_shape(self) -> tuple[int, ...]:
        return 1 + self.grid**2, self.W.in_features

    def forward(self, source: Tensor) -> Encoded:
        features = self.dropout(source)
        cells, whole = self.W(features[:, 1:]), self.U(features[:, :1])
        if self.add_whole:
            return self.encoded(self.norm(cells + whole))
        return self.encoded(self.norm(cells))._replace(summary=self.norm(whole[:, 0]))


class PatternEncoder(Encoder):
    """Lets a picture encoder read rows of token ids, each as a fixed pattern, for checks made for text."""

    def __init__(self, encoder: PictureEncoder) -> None:
        super().__init__()
        self.encoder, self.size = encoder, encoder.size

    def forward(self, source: Tensor) -> Encoded:
        shape = self.encoder.source_shape
        numbers = (source.sum(1, keepdim=True) * (1 + torch.arange(math.prod(shape)))) % 101
        shades = numbers + source.sum(1, keepdim=True) % 7 * 100
        return self.encoder((shades.to(next(self.parameters())) / 700).unflatten(1, shape))
