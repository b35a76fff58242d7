"""A sample repository and a script for the model, for `nightloom demo`."""
