"""Exporting a model to ONNX, verifying the export, and writing its card."""

# The points of F1 that an int8 export may lose, unless the user says otherwise.
MAX_F1_LOSS = 0.5
# How many records an export is verified on, where there is no dev split.
VERIFYING_RECORDS = 2000
