"""What every model shares: its interface, trees, the network loop, ONNX and metrics."""
