"""The one training loop that all networks share."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from meterwatch.core import progress
from meterwatch.core.arrays import Ints, Rng
from meterwatch.errors import MeterwatchError
from meterwatch.ml.model import Fitting
from meterwatch.ml.networks.hardware import as_tensor, has_bfloat16, training_device
from meterwatch.ml.networks.loss import CrossEntropy
from meterwatch.ml.networks.recipe import Labelled, Recipe

WARM_UP = 0.05
"""The share of training over which the learning rate climbs."""
MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Fitted:
    network: nn.Module  # on the CPU, in evaluation mode
    epochs: int  # how many it had trained for when these weights were kept


def train_network(
    build: Callable[[], nn.Module],
    train: Labelled,
    validation: Labelled | None,
    recipe: Recipe,
    fitting: Fitting,
) -> Fitted:
    """Train what `build` returns. With validation rows, keep the epoch that suits them best."""
    settings = fitting.settings
    device = training_device(settings.networks)
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        torch.manual_seed(settings.training.seed)
        learner = Learner(build(), train, recipe, fitting)
        epochs = _run_epochs(learner, validation, fitting)
    if not all(weights.isfinite().all() for weights in learner.network.parameters()):
        raise MeterwatchError(
            "A network's training diverged. Check the readings' unit, or try another training.seed."
        )
    return Fitted(learner.network.cpu().eval(), epochs)


def _run_epochs(learner: Learner, validation: Labelled | None, fitting: Fitting) -> int:
    recipe, network = learner.recipe, learner.network
    patience = recipe.patience or fitting.settings.networks.patience
    rng = np.random.default_rng(fitting.settings.training.seed)
    best_loss, best_epoch, best_weights = math.inf, 0, None
    epochs = range(1, (recipe.stop_after or recipe.epochs) + 1)
    for epoch in progress.track(epochs, f"Training {type(network).__name__}"):
        learner.learn_epoch(rng)
        if not validation:
            best_epoch = epoch
        else:
            loss = learner.mean_loss(validation)
            fitting.report(epoch, loss)
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
                best_weights = copy.deepcopy(network.state_dict())
        if epoch - best_epoch >= patience or learner.schedule.finished:
            break
    if best_weights is not None:
        network.load_state_dict(best_weights)
    return best_epoch


class Schedule:
    """How far training has come, by steps or by the clock, and the learning rate for that."""

    def __init__(
        self, steps: int, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.steps, self.seconds, self.clock = steps, seconds, clock
        self.started = clock()
        self.taken = 0

    @property
    def done(self) -> float:
        # The clock starts counting at half time, at double speed. So it never overtakes a fit that
        # will end in time, which stays repeatable, and a slower fit still ends at a low rate.
        by_clock = 2 * (self.clock() - self.started) / self.seconds - 1
        return min(max(self.taken / self.steps, by_clock), 1.0)

    @property
    def finished(self) -> bool:
        return self.done >= 1

    def advance(self) -> float:
        """The next step's share of the peak learning rate."""
        falling = (1 + math.cos(math.pi * self.done)) / 2
        self.taken += 1
        return min(self.taken / (WARM_UP * self.steps), 1.0) * falling


class Learner:
    """A network with what it takes to improve it."""

    def __init__(
        self, network: nn.Module, train: Labelled, recipe: Recipe, fitting: Fitting
    ) -> None:
        settings = fitting.settings.networks
        self.train, self.recipe = train, recipe
        self.device = training_device(settings)
        self.bfloat16 = recipe.bfloat16 and settings.bfloat16 and has_bfloat16(self.device)
        self.network = network.to(self.device)
        self.cross_entropy = CrossEntropy(train.labels, recipe, self.device)
        self.optimizer = _optimizer(self.network, recipe)
        steps = recipe.epochs * math.ceil(len(train) / recipe.batch_size)
        self.schedule = Schedule(steps, recipe.seconds or settings.seconds)

    def learn_epoch(self, rng: Rng) -> None:
        self.network.train()
        for rows in self._batches(rng.permutation(len(self.train))):
            self.optimizer.param_groups[0]["lr"] = (
                self.recipe.learning_rate * self.schedule.advance()
            )
            self.optimizer.zero_grad()
            self._loss(self.train.take(rows)).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM, foreach=True)
            self.optimizer.step()
            if self.schedule.finished:
                return

    @torch.no_grad()
    def mean_loss(self, examples: Labelled) -> float:
        self.network.eval()
        batches = self._batches(np.arange(len(examples)))
        total = sum(self._loss(examples.take(rows)).item() * len(rows) for rows in batches)
        return total / len(examples)

    def _batches(self, rows: Ints) -> list[Ints]:
        # Of even size, since a last batch of one or two rows would upset batch normalisation.
        return np.array_split(rows, math.ceil(len(rows) / self.recipe.batch_size))

    def _loss(self, batch: Labelled) -> Tensor:
        inputs = {name: as_tensor(values, self.device) for name, values in batch.inputs.items()}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = self.network(**inputs)
        return self.cross_entropy(logits, as_tensor(batch.labels, self.device))


def _optimizer(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    weights, decay = network.parameters(), recipe.weight_decay
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(weights, momentum=0.9, weight_decay=decay, fused=True)
    return torch.optim.AdamW(weights, weight_decay=decay, fused=True)
