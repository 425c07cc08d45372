"""The model families that the search trains."""
