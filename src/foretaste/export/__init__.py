"""Exports a fitted model as one ONNX graph, from input columns to predictions (onnx extra)."""
