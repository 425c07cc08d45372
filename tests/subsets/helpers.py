"""Example data and unoptimized reference implementations for the subset tests."""

import math
from collections import Counter

import numpy as np

# The SubStrat paper's example of flight reviews: age, gender, distance, delay, satisfied.
FLIGHTS = np.array(
    [
        [25, 62, 25, 41, 27, 41, 20, 25, 13, 52],
        [1, 1, 0, 0, 1, 1, 0, 0, 0, 1],
        [460] * 5 + [1061] * 5,
        [18, 0, 40, 0, 0, 0, 0, 51, 0, 0],
        [1, 0, 1, 1, 1, 0, 0, 0, 1, 1],
    ]
).T


def compute_reference_entropy(table):
    def compute_column_entropy(column):
        return -sum(
            count / len(column) * math.log2(count / len(column))
            for count in Counter(
                "missing" if value != value else value for value in column
            ).values()
        )

    return np.mean([compute_column_entropy(column) for column in np.transpose(table).tolist()])


def compute_reference_loss(table, rows, columns, measure=compute_reference_entropy):
    return abs(measure(table[np.ix_(rows, [*columns, -1])]) - measure(table))
