"""A synthetic churn dataset: numeric, categorical, boolean and date columns, and missing values."""

import numpy as np
import polars as pl
from scipy.special import expit


def generate_customers(n_rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    plan = rng.choice(["basic", "plus", "family"], n_rows)
    town_ids = rng.integers(60, size=n_rows)
    tenure_months, days_since_billing = rng.integers([50, 365], size=(n_rows, 2)).T
    monthly_bill = np.round(rng.lognormal(3.5, 0.4, n_rows), 2)
    support_calls = rng.poisson(1.5, n_rows)
    autopay = rng.random(n_rows) < 0.5
    logits = (
        2.5 * np.exp(-tenure_months / 10)
        + 0.08 * (monthly_bill - 35) * (plan == "basic")
        + 0.8 * support_calls * ~autopay
        + rng.normal(0, 0.8, 60)[town_ids]
        - 2.2
    )
    return pl.DataFrame(
        {
            "billed": np.datetime64("2025-01-01") - days_since_billing,
            "tenure_months": tenure_months,
            "plan": plan,
            "town": [f"town {town_id}" for town_id in town_ids],
            "monthly_bill": pl.Series(monthly_bill).set(pl.Series(rng.random(n_rows) < 0.05), None),
            "support_calls": support_calls,
            "autopay": autopay,
            "churned": np.where(rng.random(n_rows) < expit(logits), "yes", "no"),
        }
    )
