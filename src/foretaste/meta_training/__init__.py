"""Offline construction of meta-bases, and training of dataset encoders."""
