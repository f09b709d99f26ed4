"""Runs the accuracy benchmarks through the `meterwatch` command line."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from shutil import copytree, rmtree
from typing import Any, Self

import polars as pl
import yaml

from meterwatch.registry.champions import load_champions
from meterwatch.settings.workspace import Workspace
from meterwatch.trained import TrainedModel

EXECUTABLE = Path(sys.executable).with_name("meterwatch")
COMPLETION_MARKER = "promoted"

InputFiles = Mapping[str, pl.DataFrame]
"""The contents of each input file, by a file name that ends in .csv or .parquet."""


@dataclass(frozen=True)
class BenchmarkWorkspace:
    root: Path

    @classmethod
    def train_champion(
        cls,
        directory: Path,
        files: InputFiles,
        detector: str,
        model: str,
        trials: int | None = None,
        **sections: dict[str, Any],
    ) -> Self:
        """Run `init`, `ingest`, `train` and `promote` under `directory`, unless done before.

        `sections` override the default settings. Promotion is forced, since a benchmark measures
        the model whatever the gate's outcome.
        """
        workspace = cls(directory.absolute() / "workspace")
        if (directory / COMPLETION_MARKER).exists():
            return workspace
        rmtree(workspace.root, ignore_errors=True)
        workspace.root.mkdir(parents=True)
        workspace.run_command("init")
        workspace.update_settings(**sections)
        workspace.run_command("ingest", files=files)
        trial_options = ["--trials", str(trials)] if trials else []
        workspace.run_command("train", "--detector", detector, "--model", model, *trial_options)
        workspace.run_command("promote", detector, "--reason", "benchmark", "--force")
        (directory / COMPLETION_MARKER).touch()
        return workspace

    def run_command(self, *arguments: str, files: InputFiles | None = None) -> None:
        """Run `meterwatch` with `arguments` and the paths of `files`. Output goes to stderr."""
        with tempfile.TemporaryDirectory() as input_directory:
            paths = []
            for name, frame in (files or {}).items():
                paths.append(path := Path(input_directory, name))
                (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
            command = [EXECUTABLE, *arguments, *paths]
            subprocess.run(command, cwd=self.root, stdout=sys.stderr, check=True)

    def update_settings(self, **sections: dict[str, Any]) -> None:
        """Set the keys of each of `sections` in params.yaml."""
        path = self.root / "params.yaml"
        params = yaml.safe_load(path.read_text())
        updated = {name: params[name] | values for name, values in sections.items()}
        path.write_text(yaml.safe_dump(params | updated))

    def score_files(self, files: InputFiles) -> pl.DataFrame:
        """Return the output of `score` on `files`: one row per meter."""
        return self._read_output("score", files)

    def backtest_files(self, files: InputFiles) -> pl.DataFrame:
        """Return the episodes of `backtest` on `files`, or on the stored fleet if it is empty."""
        return self._read_output("backtest", files)

    def copy_to(self, root: Path) -> Self:
        return type(self)(copytree(self.root, root, symlinks=True))

    def load_champion(self, detector: str) -> TrainedModel:
        return load_champions(Workspace.open(self.root))[detector]

    def _read_output(self, command: str, files: InputFiles) -> pl.DataFrame:
        with tempfile.TemporaryDirectory() as output_directory:
            path = Path(output_directory, "output.parquet")
            self.run_command(command, "--out", str(path), files=files)
            return pl.read_parquet(path.read_bytes())
