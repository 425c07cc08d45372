"""Combines the trials' models: ensemble selection, calibration and decision offsets."""
