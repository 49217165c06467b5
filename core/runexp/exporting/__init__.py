"""Exporting a model to ONNX, verifying the export, and writing its card."""
