"""A session's checkout: its checkpoints, its patch, the rules for that patch, and its branch."""
