"""The choice of the training device."""

from unittest.mock import Mock

import pytest
import torch

from spoorkit.train.nets.encoder import choose_device


def test_training_uses_cuda_only_if_it_can_run_a_kernel(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", allocate := Mock())
    assert choose_device().type == "cuda"
    allocate.side_effect = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    with pytest.warns(UserWarning, match="Training on the CPU.*no kernel image"):
        assert choose_device().type == "cpu"
