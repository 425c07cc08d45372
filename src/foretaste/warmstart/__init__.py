"""Warm starts: initial candidates from results on other datasets and from earlier runs."""

from foretaste.warmstart.metabase import MetaBase
from foretaste.warmstart.strategies import Wins

__all__ = ["MetaBase", "Wins"]
