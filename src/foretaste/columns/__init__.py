"""Parses, types and encodes the columns of a table, without the target."""
