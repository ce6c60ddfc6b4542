"""Every layer and head of an attention, side by side."""

import numpy as np
from matplotlib.figure import Figure

from seq2lab.report.attention_map import SHADES
from seq2lab.report.map_drawing import GAP, MARGIN, blank_page, new_label, write

_TILE, _LEFT, _TYPE = 72.0, 64.0, 10.0  # in points


def heads_figure(by_head: np.ndarray) -> Figure:
    """A small map for each of `by_head` [layers,heads,rows,columns], shaded up to its own greatest weight."""
    (layers, heads), step = by_head.shape[:2], _TILE + GAP
    figure, axes = blank_page(_LEFT + heads * step + MARGIN, -2 * MARGIN, layers * step + GAP)
    for head in range(heads):
        write(axes, new_label(f"Head {head + 1}", 20), (_LEFT + head * step, -_TYPE), _TYPE)
    for layer, maps in enumerate(by_head):
        write(axes, new_label(f"Layer {layer + 1}", 20), (MARGIN, layer * step + _TILE / 2), _TYPE)
        for head, weights in enumerate(maps):
            x, y = _LEFT + head * step, layer * step
            axes.imshow(weights, SHADES, vmin=0, extent=(x, x + _TILE, y + _TILE, y), aspect="auto")
    return figure
