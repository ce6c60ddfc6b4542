"""A frozen, pretrained network that turns pictures into features, loaded through `transformers`.

Only its settings and its safetensors weights are read, so no code of its own ever runs.
"""

import json
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.core.hub import SAFELY, SAFETENSORS, find_files, first_line, import_transformers, load_safely
from seq2lab.data.cache import file_digest, json_digest
from seq2lab.errors import UserError

CONFIG, PREPROCESSOR, PROCESSOR = "config.json", "preprocessor_config.json", "processor_config.json"
FILES = (CONFIG, PREPROCESSOR, PROCESSOR, *SAFETENSORS)
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class Backbone:
    """The backbone whose files are in `folder`. `speed_up` may give its modules faster classes.

    Up to 0.6.0, pixels did not pass through the image processor. The digest that a model has `stored` says
    which way it was trained.
    """

    def __init__(
        self, folder: Path, speed_up: Callable[[nn.Module], object] = id, stored: str | None = None
    ) -> None:
        self.folder, self.speed_up = folder, speed_up
        paths = sorted(path for pattern in FILES for path in folder.glob(pattern))
        if not (folder / CONFIG).is_file() or not any(path.suffix == ".safetensors" for path in paths):
            raise UserError(
                f"{folder} is no backbone: it needs {CONFIG} and model.safetensors, as save_pretrained "
                "writes them. Weights in other formats can run code, and are not read."
            )
        self.files = {path.name: file_digest(path) for path in paths}
        earlier = [each for each in self.files.items() if each[0] != PROCESSOR]
        self.uses_processor = stored != json_digest(earlier)
        self.digest = json_digest([*self.files.items(), "processor"] if self.uses_processor else earlier)

    def feature_size(self, picture_size: int) -> int:
        """F. This also tries the backbone out."""
        pixels = torch.linspace(0, 1, 3 * picture_size**2).view(1, 3, picture_size, picture_size)
        try:
            first, second = self.features(pixels, 2), self.features(pixels, 2)
        except (ValueError, TypeError, RuntimeError, AttributeError) as error:
            raise UserError(
                f"The backbone cannot encode a picture of {picture_size} pixels ({first_line(error)}). "
                "Change model.encoder.picture_size, or choose a backbone such as facebook/dinov2-small."
            ) from None
        if not torch.allclose(first, second, atol=1e-3):
            raise UserError("The backbone hides or shuffles patches at random. Choose another.")
        return first.shape[-1]

    @torch.no_grad()
    def features(self, pixels: Tensor, grid: int) -> Tensor:
        """From `pixels` [B,3,P,P] between 0 and 1: the whole picture's vector, then the cells', [B,1+S,F]."""
        states = self._network.to(pixels.device)(pixel_values=self._processed(pixels)).last_hidden_state
        if states.dim() == 4:  # a CNN gives [B,F,h,w]
            whole, cells = states.mean((2, 3)), states
        else:  # a Transformer gives [B,N,F]: perhaps a class token and registers, then a square of patches
            side = math.isqrt(states.shape[1])
            whole = states[:, 0] if states.shape[1] > side**2 else states.mean(1)
            cells = states[:, -(side**2) :].mT.unflatten(-1, (side, side))
        pooled = nn.functional.adaptive_avg_pool2d(cells.cpu(), grid).flatten(2).mT
        return torch.cat([whole.cpu()[:, None], pooled], 1)

    def _processed(self, pixels: Tensor) -> Tensor:
        if self.uses_processor:
            pictures = list((255 * pixels).cpu().numpy())
            found = self._processor(images=pictures, input_data_format="channels_first", return_tensors="pt")
            return found["pixel_values"].to(pixels)
        mean, deviation = (torch.tensor(self._statistics[key]).view(-1, 1, 1) for key in IMAGENET)
        return (pixels - mean.to(pixels)) / deviation.to(pixels)

    @cached_property
    def _processor(self) -> Any:
        """The backbone's own, less what moves pixels: a map must lie over the whole picture."""
        transformers = import_transformers("vision")
        try:
            processor = transformers.AutoImageProcessor.from_pretrained(self.folder, **SAFELY)
        except Exception as error:  # a stranger's files can fail in any way
            has_one = self.files.keys() & {PREPROCESSOR, PROCESSOR}
            raise UserError(
                f"The backbone in {self.folder} needs its image processor, which says how to scale pixels: "
                f"{first_line(error) if has_one else f'it has no {PREPROCESSOR}.'} Save it there with "
                "AutoImageProcessor.from_pretrained(NAME).save_pretrained(FOLDER)."
            ) from None
        processor.do_resize = processor.do_center_crop = processor.do_pad = False
        return processor

    @cached_property
    def _statistics(self) -> dict[str, Any]:
        """The mean and the standard deviation of each colour, for a model that uses no processor."""
        path = self.folder / PREPROCESSOR
        stored = json.loads(path.read_bytes()) if path.is_file() else {}
        if stored.get("do_normalize") is False:
            return {"image_mean": 0.0, "image_std": 1.0}
        return {key: stored.get(key) or usual for key, usual in IMAGENET.items()}

    @cached_property
    def _network(self) -> nn.Module:
        network, report = load_safely(
            import_transformers("vision").AutoModel.from_pretrained,
            self.folder,
            dtype=torch.float32,
            attn_implementation=None,
            output_loading_info=True,
            use_safetensors=True,
        )
        # transformers fills what is missing with random numbers, which would differ at each loading.
        used = (name for name in report["missing_keys"] if "pooler" not in name)
        if missing := [name for name in used if not name.endswith("_tracked")]:
            raise UserError(f"The backbone in {self.folder} lacks the weight {min(missing)}. Save it whole.")
        network = getattr(network, "vision_model", network).eval().requires_grad_(False)  # half of CLIP
        self.speed_up(network)
        return network


def find_backbone(name: str) -> Path:
    import_transformers("vision")
    return find_files(
        name, FILES, [[CONFIG], [PREPROCESSOR, PROCESSOR], SAFETENSORS], "model.encoder.backbone"
    )
