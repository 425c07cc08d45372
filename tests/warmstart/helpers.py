"""Meta-bases built from small score matrices."""

from string import ascii_lowercase

import numpy as np
import pandas as pd

from foretaste.warmstart import MetaBase

# Config a wins the most tasks, b has the best mean, and c wins only the last task.
SCORES = [[10, 9, 0], [10, 9, 0], [0, 5, 10]]


def make_score_table(scores):
    """Convert `scores` (n_tasks, n_configs) to rows with tasks t0, t1, ... and configs a, b, ..."""
    rows = [
        (f"t{task}", ascii_lowercase[config], score)
        for (task, config), score in np.ndenumerate(np.array(scores, dtype=float))
    ]
    return pd.DataFrame(rows, columns=["task", "config", "score"])


def make_metabase(scores):
    return MetaBase.from_scores(make_score_table(scores), higher_is_better=True)
