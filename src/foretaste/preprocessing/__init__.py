"""Fits the steps of `foretaste.inference.transforms` on the training rows of a fold."""
