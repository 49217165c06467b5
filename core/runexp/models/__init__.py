"""The model interface and its kinds, their folders, loading and calibration."""
