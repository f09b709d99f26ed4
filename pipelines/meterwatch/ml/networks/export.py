"""A trained network as an ONNX graph, so that scoring needs no torch."""

import inspect
import io
import warnings

import torch
from torch import nn

from meterwatch.core.arrays import Arrays
from meterwatch.ml.networks.hardware import as_tensor
from meterwatch.ml.onnx import Graph


def export(network: nn.Module, inputs: Arrays) -> Graph:
    """Trace the network on the first row of `inputs`. Later rows must have that row's shape."""
    names = [name for name in inspect.signature(network.forward).parameters if name in inputs]
    row = {name: as_tensor(inputs[name][:1]) for name in names}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a fraction of a second, where the default one takes several
        # in every trial. Its warnings are of shapes becoming constants, as we want them to.
        torch.onnx.export(
            network.eval(),
            (),
            file,  # type: ignore[arg-type]
            kwargs=row,
            input_names=names,
            opset_version=18,
            dynamo=False,
        )
    return Graph(file.getvalue())
