"""A pretrained transformers or timm model behind one interface."""

import os
import re
import shutil
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spoorkit.core.errors import DownloadError, SpoorkitError
from spoorkit.core.options import DEFAULT_ENCODER
from spoorkit.core.reporter import Reporter
from spoorkit.formats.files import read_json, replacing
from spoorkit.models.download import download, hub_url
from spoorkit.models.home import cache_folder, digest, key_of


def choose_device() -> torch.device:
    """Return CUDA if it can run a kernel. `is_available` is also true of a GPU too old for this build of PyTorch."""
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").item()
        except RuntimeError as error:
            warnings.warn(f"Training on the CPU, since CUDA failed: {error}", stacklevel=1)
        else:
            return torch.device("cuda")
    return torch.device("cpu")


DEVICE = choose_device()
torch.backends.cudnn.allow_tf32 = False  # or the exported pack, which runs in fp32, would differ from the network
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_PINNED = {(DEFAULT_ENCODER, _WEIGHTS): "sha256:ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROBE_SIDE = 224


class Features(NamedTuple):
    grid: Tensor
    """Batch x channels x rows x columns, from three depths. Shape lives in the middle ones, meaning in the last."""
    summary: Tensor


class Level(NamedTuple):
    stride: int
    width: int


class Encoder(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, reporter: Reporter) -> None:
        super().__init__()
        folder = _fetch(name, reporter)
        self.name, self.digest = folder.name if Path(name).is_dir() else name, digest(folder / _WEIGHTS)
        self._is_timm = "architecture" in read_json(folder / _CONFIG, dict[str, Any], "a model's configuration")
        try:
            self.model, scaling = _load_timm(folder) if self._is_timm else _load_transformers(folder)
            for label, values in zip(("mean", "deviation"), scaling, strict=True):
                self.register_buffer(label, 255 * torch.tensor(values).view(3, 1, 1))
            self.eval().requires_grad_(False)
            maps, summary = self._maps(torch.zeros(1, 3, _PROBE_SIDE, _PROBE_SIDE))
        except (ValueError, RuntimeError, TypeError, AttributeError, OSError) as error:
            raise SpoorkitError(f"'{name}' cannot serve as an image encoder: {str(error).splitlines()[0]}") from error
        self.stride: int = _PROBE_SIDE // maps[1].shape[-1]
        self.multiple: int = _PROBE_SIDE // maps[-1].shape[-1]
        """An input's sides must be multiples of this."""
        self.width, self.last_width = sum(one.shape[1] for one in maps), maps[-1].shape[1]
        self.summary_width: int = summary.shape[1]
        # Each weight works once on each cell of the map that it makes, which is close enough for planning.
        cells = maps[1].shape[-1] ** 2
        self._flops_per_pixel = 2.2 * sum(weight.numel() for weight in self.parameters()) * cells / _PROBE_SIDE**2
        self.to(DEVICE)

    def flops(self, pixels: float) -> float:
        return self._flops_per_pixel * pixels

    def side_near(self, side: float) -> int:
        return max(2, round(side / self.multiple)) * self.multiple

    def unfreeze(self, share: float) -> list[nn.Parameter]:
        """Let the last `share` of the weights learn."""
        weights: list[nn.Parameter] = list(self.model.parameters())
        left, tuned = share * sum(weight.numel() for weight in weights), []
        while left > 0 and weights:
            tuned.append(weights.pop())
            tuned[-1].requires_grad_()
            left -= tuned[-1].numel()
        return tuned

    def forward(self, pixels: Tensor) -> Features:
        """Takes batch x 3 x height x width, from 0 to 255."""
        maps, summary = self._maps(self._scaled(pixels))
        if self.stride != self.multiple:
            maps = [functional.avg_pool2d(maps[0], 2), maps[1], functional.interpolate(maps[2], scale_factor=2.0)]
        return Features(torch.cat(maps, 1), summary)

    @property
    def levels(self) -> list[Level]:
        """The maps that a timm model can give, finest first."""
        return [Level(one["reduction"], one["num_chs"]) for one in self.model.feature_info] if self._is_timm else []

    def pyramid(self, pixels: Tensor, levels: list[int]) -> list[Tensor]:
        options = {"indices": levels, "stop_early": True, "intermediates_only": True}
        return list(self.model.forward_intermediates(self._scaled(pixels), **options))

    def _scaled(self, pixels: Tensor) -> Tensor:
        return (pixels.float() - self.mean) / self.deviation

    def _maps(self, image: Tensor) -> tuple[list[Tensor], Tensor]:
        if self._is_timm:
            depth = len(self.model.feature_info)
            chosen = _depths(depth) if hasattr(self.model, "patch_embed") and depth > 6 else [-3, -2, -1]
            maps = self.model.forward_intermediates(image, indices=chosen, norm=True, intermediates_only=True)
            return maps, maps[-1].mean((2, 3))
        options = {"interpolate_pos_encoding": True} if self.model.config.model_type in ("vit", "deit") else {}
        states = self.model(image, output_hidden_states=True, **options).hidden_states[1:]
        if states[-1].ndim == 4:
            return list(states[-3:]), states[-1].mean((2, 3))
        rows, columns = (side // self.model.config.patch_size for side in image.shape[2:])
        tokens = [self.model.layernorm(states[depth]) for depth in _depths(len(states))]
        return [
            one[:, -rows * columns :].transpose(1, 2).reshape(image.shape[0], -1, rows, columns) for one in tokens
        ], tokens[-1][:, 0]


def _depths(blocks: int) -> list[int]:
    return [max(0, round(blocks * share) - 1) for share in (2 / 3, 5 / 6, 1)]


def _load_transformers(folder: Path) -> tuple[Any, tuple[Any, Any]]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        folder, local_files_only=True, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
    )
    return model, ((0.5,) * 3, (0.5,) * 3) if model.config.model_type == "vit" else _IMAGENET


def _load_timm(folder: Path) -> tuple[Any, tuple[Any, Any]]:
    import timm

    is_transformer = read_json(folder / _CONFIG, dict[str, Any], "a configuration")["architecture"].startswith(
        ("vit", "deit", "eva")
    )
    options = {"dynamic_img_size": True} if is_transformer else {}
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, exportable=True, **options)
    return model, (model.pretrained_cfg["mean"], model.pretrained_cfg["std"])


def _fetch(name: str, reporter: Reporter) -> Path:
    """Weights come as safetensors only, which hold no code."""
    if Path(name).is_dir():
        if not (Path(name, _CONFIG).is_file() and Path(name, _WEIGHTS).is_file()):
            raise SpoorkitError(f"An encoder's folder needs {_CONFIG} and {_WEIGHTS}, and {name} lacks them.")
        return Path(name).resolve()
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):  # a mistyped path is not sent to the hub
        raise SpoorkitError(f"The encoder '{name}' is no folder, nor a Hugging Face name such as {DEFAULT_ENCODER}.")
    folder = cache_folder("encoders") / key_of(name)
    for file in (_CONFIG, _WEIGHTS):
        if not (folder / file).is_file():
            try:
                fetched = download(hub_url(name, file), reporter, _PINNED.get((name, file)))
            except DownloadError as error:
                raise SpoorkitError(
                    f"The encoder '{name}' could not be downloaded: {error}. Run the same command to go on, or "
                    f"bring its {_CONFIG} and {_WEIGHTS} in a folder and use: --encoder FOLDER"
                ) from error
            with replacing(folder / file) as scratch:
                shutil.move(fetched, scratch)
    return folder
