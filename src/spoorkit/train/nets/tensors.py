"""Between NumPy, torch and a pack's graph."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spoorkit.media.photo import Pixels
from spoorkit.models.convert.export import write_graph
from spoorkit.models.engines.base import Network, Outputs
from spoorkit.train.linear import Affine
from spoorkit.train.nets.encoder import DEVICE


def planes(images: Pixels) -> Tensor:
    """One image or a batch, with the channels ahead of the rows."""
    return torch.from_numpy(np.array(images)).movedim(-1, -3)


def infer(network: Callable[[Tensor], Tensor], images: Tensor) -> NDArray[np.float32]:
    with torch.no_grad():
        return torch.cat([network(batch.to(DEVICE)) for batch in torch.split(images, 16)]).float().cpu().numpy()


def as_network(network: nn.Module, outputs: Sequence[str]) -> Network:
    """A torch network behind an engine's interface, so that validation goes through the code that users run."""

    def run(image: Pixels) -> Outputs:
        with torch.no_grad():
            found = network(torch.from_numpy(np.array(image)).to(DEVICE))
        return {name: values.cpu().numpy() for name, values in zip(outputs, found, strict=True)}

    return run


def linear_layer(affine: Affine) -> nn.Linear:
    layer = nn.Linear(*affine.weights.shape)
    layer.load_state_dict({"weight": torch.tensor(affine.weights.T), "bias": torch.tensor(affine.offset)})
    return layer.to(DEVICE)


def export_network(network: nn.Module, outputs: Sequence[str], side: int, path: Path, any_size: bool = False) -> None:
    """`network` takes a pack's `image`."""
    write_graph(network.cpu().eval(), np.zeros((1, side, side, 3), np.uint8), outputs, path, any_size)
    network.to(DEVICE)
