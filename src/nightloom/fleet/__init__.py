"""One job over many repositories: the run's record, its rollout and its shared budget."""
