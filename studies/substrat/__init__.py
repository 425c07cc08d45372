"""Replication of Lazebnik, Somech and Weinberg (2022), PVLDB 16(4)."""
