"""The fitted model of each learner. A booster library is imported when its model first predicts."""
