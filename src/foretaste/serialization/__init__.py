"""The archive format of every saved file."""
