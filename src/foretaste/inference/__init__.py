"""The fitted model and everything that prediction needs. It imports no training code."""

from foretaste.inference.table_predictor import TablePredictor, load_model

__all__ = ["TablePredictor", "load_model"]
