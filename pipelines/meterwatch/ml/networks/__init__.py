"""Training torch networks, and exporting them to ONNX.

`recipe` does not import torch, so a model can describe its training without loading it.
"""
