"""The one loop that tunes weights: warm-up, cosine decay, early stopping, and checkpoints to resume from."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from spoorkit.core.errors import SpoorkitError
from spoorkit.core.reporter import Reporter
from spoorkit.formats.files import replacing
from spoorkit.train.recipe import Recipe

_WARM_UP = 0.08
_CHECKPOINT_EVERY_S = 15.0
_PATIENCE = 3


@dataclass(frozen=True)
class Tuning:
    title: str
    checkpoint: Path
    seed: int
    reporter: Reporter

    @classmethod
    def of(cls, recipe: Recipe, title: str, what: object, round_number: int = 0) -> Self:
        """`what` stands for the network and its data: a checkpoint is taken up only where those are the same."""
        return cls(title, recipe.checkpoint(what, title), recipe.seed + round_number, recipe.reporter)

    @classmethod
    def in_two_rounds(cls, recipe: Recipe, what: object, numbers: Sequence[int] = (0, 1)) -> tuple[Self, Self]:
        """A network is scored after the first round, and learns from the held-out pictures too in the second."""
        return (
            cls.of(recipe, "Learning, with some pictures held out", what, numbers[0]),
            cls.of(recipe, "Learning from all the pictures", what, numbers[1]),
        )

    def run(
        self,
        network: nn.Module,
        rates: Sequence[tuple[Sequence[nn.Parameter], float]],
        steps: int,
        loss_of_batch: Callable[[np.random.Generator], Tensor],
        validation_loss: Callable[[], float] | None = None,
        checks: int = 5,
    ) -> int:
        """Leave `network` as it was at its best check, which may be the start, and give the steps taken to there."""
        groups = [{"params": list(weights), "lr": rate} for weights, rate in rates]
        optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
        weights = [weight for group, _ in rates for weight in group]
        frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}

        def snapshot() -> dict[str, Tensor]:
            return {name: value.clone() for name, value in network.state_dict().items() if name not in frozen}

        state: dict[str, Any] = {"step": 0, "best": None, "best_loss": math.inf, "best_step": 0, "stale": 0}
        if self.checkpoint.exists():
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            network.load_state_dict(state.pop("weights"), strict=False)
            optimiser.load_state_dict(state.pop("optimiser"))
            self.reporter.say(f"{self.title}: going on from step {state['step']:,} of {steps:,}.")
        elif validation_loss:
            state |= {"best": snapshot(), "best_loss": validation_loss()}

        def save() -> float:
            with replacing(self.checkpoint) as scratch:
                torch.save(state | {"weights": snapshot(), "optimiser": optimiser.state_dict()}, scratch)
            return time.monotonic()

        saved_at = time.monotonic()
        check_at = {round(steps * part / checks) for part in range(1, checks + 1)}
        with self.reporter.task(self.title, steps, "steps", state["step"]) as advance:
            while state["step"] < steps and state["stale"] < _PATIENCE:
                for group, (_, rate) in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * _schedule(state["step"], steps)
                loss = loss_of_batch(seeded(self.seed, state["step"]))
                if not loss.isfinite():
                    raise SpoorkitError("Training went astray: the loss is not a number. Try another --seed.")
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                nn.utils.clip_grad_norm_(weights, 2.0)
                optimiser.step()
                state["step"] += 1
                if validation_loss and state["step"] in check_at:
                    state["stale"] += 1
                    if (found := validation_loss()) < state["best_loss"]:
                        state |= {"best": snapshot(), "best_loss": found, "best_step": state["step"], "stale": 0}
                if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S:
                    saved_at = save()
                advance(1)
        save()
        if state["best"] is None:
            return steps
        network.load_state_dict(state["best"], strict=False)
        return int(state["best_step"])


def seeded(*keys: int) -> np.random.Generator:
    """Seeds torch too. Each step has its own seed, so a resumed run ends where an unbroken one would."""
    random = np.random.default_rng(keys)
    torch.manual_seed(int(random.integers(2**63)))
    return random


def _schedule(step: int, steps: int) -> float:
    return min(1.0, (step + 1) / max(1.0, _WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
