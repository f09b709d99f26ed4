"""A model folder as an MLflow model. MLflow keeps a copy of this file, and loads it as code."""

from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from meterwatch.scoring.frames import score_frame
from meterwatch.scoring.scorer import Scorer
from meterwatch.settings import parse_settings
from meterwatch.trained import TrainedModel


class MeterwatchModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        trained = TrainedModel.load(Path(context.artifacts["model"]))
        settings = parse_settings(context.model_config, "the model's configuration")
        self.scorer = Scorer({trained.card.detector: trained}, settings)

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> pd.DataFrame:
        return score_frame(self.scorer, pl.from_pandas(model_input)).to_pandas()


set_model(MeterwatchModel())
