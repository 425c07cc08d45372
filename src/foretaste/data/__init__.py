"""The training dataset: encoding, targets, leakage detection and splitting."""
