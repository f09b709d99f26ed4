"""Running ONNX graphs: how networks, SVMs and forests score without the libraries that fit them."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meterwatch.core.arrays import Arrays, Floats
from meterwatch.core.files import replacing
from meterwatch.errors import MeterwatchError


def single_precision(values: NDArray[Any]) -> NDArray[Any]:
    """Floats as float32, in training and scoring alike. Flags and integers stay as they are."""
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


class Graph:
    """An ONNX model that takes a batch of one row."""

    def __init__(self, serialized: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # one row is too little work to share out
        options.log_severity_level = 3
        self.serialized = serialized
        self._session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, inputs: Arrays) -> Floats:
        """The output of a graph that has only one."""
        (output,) = self.outputs(inputs)
        return output

    def outputs(self, inputs: Arrays) -> list[Floats]:
        """Each of the graph's outputs, for every row.

        Rows go one at a time, because matrix kernels round differently as a batch's size changes,
        and a meter's score must not depend on what else was sent with it.
        """
        feeds = {name: single_precision(inputs[name]) for name in self._inputs}
        answers = [
            self._session.run(None, {name: feeds[name][row : row + 1] for name in feeds})
            for row in range(len(feeds[self._inputs[0]]))
        ]
        if not answers:
            shapes = [output.shape[1:] for output in self._session.get_outputs()]
            return [np.empty([0] + [n if isinstance(n, int) else 0 for n in s]) for s in shapes]
        return [np.concatenate(rows, dtype=np.float64) for rows in zip(*answers, strict=True)]

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_bytes(self.serialized)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(path.read_bytes())
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise MeterwatchError(
                f"Cannot load {path}: {error}. Restore the file, roll back, or train again."
            ) from None
