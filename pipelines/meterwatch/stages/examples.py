"""The `examples` stage: labelled, encoded examples for each model that was asked for."""

from pathlib import Path

from meterwatch.core.files import hash_of, write_text
from meterwatch.core.progress import say
from meterwatch.detectors import catalog
from meterwatch.settings.workspace import Workspace
from meterwatch.stages.plan import read_request, training_fleet
from meterwatch.training.examples import UntrainableError, make_examples, save_examples

OBSTACLE = "obstacle.txt"
"""Stands in for the examples of a detector that the data cannot train, and says why."""


def examples_folder(workspace: Workspace, detector: str) -> Path:
    return workspace.build / detector / "examples"


def write_examples(workspace: Workspace, name: str) -> None:
    fleet, request = training_fleet(workspace, name), read_request(workspace)
    detector, folder = catalog.detector(name, workspace.settings), examples_folder(workspace, name)
    # Today's leads would tell a model of the past what came later.
    open_leads = set() if request[name]["as_of"] else set(request["open_leads"])
    try:
        for model in request[name]["models"]:
            say(f"  {model}: making examples")
            examples = make_examples(
                fleet,
                detector,
                catalog.model_class(name, model),
                is_suspect=lambda meter_id: hash_of(meter_id) in open_leads,
            )
            save_examples(examples, str(folder / model))
    except UntrainableError as error:
        write_text(folder / OBSTACLE, str(error))
