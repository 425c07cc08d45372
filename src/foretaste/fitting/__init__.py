"""The pipeline from the user's data to a fitted model."""
