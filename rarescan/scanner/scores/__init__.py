"""Scores and their covariance, from carrier lists. Start at `set_scores.SetScores`."""
