"""Learning from a team's own labels. Only `train.nets` imports torch."""
