"""Schedules trials within the budget: the search loop, its state, cost model and journal."""
