"""The gradients that the fast paths write out by hand cannot be differentiated again."""

import torch


def refuse_second_order() -> None:
    """For the top of a `backward`, where gradients are enabled only under `create_graph=True`."""
    if torch.is_grad_enabled():
        raise RuntimeError("seq2lab's fast paths have no second derivatives. Set SEQ2LAB_PLAIN=all.")
