"""A batch coding agent on Prefect: a task goes in, a verified patch comes out."""
