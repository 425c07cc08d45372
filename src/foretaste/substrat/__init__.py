"""SubStrat: run an external AutoML tool on a subset, then fine-tune its model on all rows."""
