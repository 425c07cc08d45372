"""Selection of a subset of rows and columns that represents a whole dataset."""

from foretaste.subsets.baselines import (
    Bandit,
    GreedyMult,
    GreedySeq,
    InformationGain,
    KMeans,
    MonteCarlo,
)
from foretaste.subsets.gen_dst import GenDST
from foretaste.subsets.measures import Entropy, MeanCorrelation, Measure, PNorm, Variation
from foretaste.subsets.parameters import SIZE_GRID
from foretaste.subsets.selection import METHODS, Subset, dataset_entropy, find_subset
from foretaste.subsets.stratified import Auto, Stratified

__all__ = [
    "METHODS",
    "SIZE_GRID",
    "Auto",
    "Bandit",
    "Entropy",
    "GenDST",
    "GreedyMult",
    "GreedySeq",
    "InformationGain",
    "KMeans",
    "MeanCorrelation",
    "Measure",
    "MonteCarlo",
    "PNorm",
    "Stratified",
    "Subset",
    "Variation",
    "dataset_entropy",
    "find_subset",
]
