"""How fast TS-Bi-ResNet trains, beside the same network in plain eager torch.

python -m benchmarks.network_speed [--rounds N]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch

from meterwatch.detectors.interval.models.resnets import TsBiResNet
from meterwatch.detectors.interval.networks.residual import ImageNetwork, TwoBranchUnit
from meterwatch.detectors.interval.networks.week_images import timing_shifts
from meterwatch.ml.model import Fitting
from meterwatch.ml.networks.hardware import has_bfloat16
from meterwatch.ml.networks.loop import Learner
from meterwatch.ml.networks.recipe import Labelled
from meterwatch.settings import Settings
from meterwatch.settings.detection import NetworkSettings

WEEKS = 64
Epoch = Callable[[], None]


def plain_epoch(examples: Labelled) -> Epoch:
    """The loop of torch's tutorials, on the network in ordinary layers."""
    network = ImageNetwork(examples.inputs["week"], timing_shifts(), TwoBranchUnit, fast=False)
    optimizer = torch.optim.AdamW(network.parameters())
    batch_size = TsBiResNet.recipe(TsBiResNet.defaults, Fitting(Settings())).batch_size
    weeks = torch.tensor(examples.inputs["week"]).split(batch_size)
    labels = torch.tensor(examples.labels).float().split(batch_size)

    def epoch() -> None:
        for week, theft in zip(weeks, labels, strict=True):
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(network(week), theft).backward()
            optimizer.step()

    return epoch


def our_epoch(examples: Labelled, bfloat16: bool) -> Epoch:
    networks = NetworkSettings(device="cpu", bfloat16=bfloat16, seconds=3600)
    fitting = Fitting(Settings(networks=networks))
    params = TsBiResNet.defaults | {"epochs": 1000}
    network = TsBiResNet.build(params, examples.inputs)
    learner = Learner(network, examples, TsBiResNet.recipe(params, fitting), fitting)
    return lambda: learner.learn_epoch(np.random.default_rng(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds

    rng = np.random.default_rng(0)
    weeks = rng.lognormal(-1, 1, (WEEKS, 168)).astype(np.float32)
    examples = Labelled({"week": weeks}, rng.random(WEEKS) < 0.5)
    epochs = {
        "plain eager torch": plain_epoch(examples),
        "ours, float32": our_epoch(examples, bfloat16=False),
    }
    if has_bfloat16(torch.device("cpu")):
        epochs["ours, bfloat16"] = our_epoch(examples, bfloat16=True)

    seconds: dict[str, list[tuple[float, float]]] = {name: [] for name in epochs}
    for _ in range(1 + rounds):  # in turns, so that other load falls on all alike
        for name, epoch in epochs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            epoch()
            seconds[name].append((time.perf_counter() - wall, time.process_time() - cpu))

    rates = {name: WEEKS / np.median(times[1:], axis=0) for name, times in seconds.items()}
    print(f"Median of {rounds} epochs of {WEEKS} weeks, {torch.get_num_threads()} threads.\n")
    print("| training | weeks a second | against plain | weeks a CPU second | against plain |")
    print("|---|---|---|---|---|")
    for name, rate in rates.items():
        gain = rate / rates["plain eager torch"]
        print(f"| {name} | {rate[0]:.0f} | {gain[0]:.1f}× | {rate[1]:.0f} | {gain[1]:.1f}× |")


if __name__ == "__main__":
    main()
