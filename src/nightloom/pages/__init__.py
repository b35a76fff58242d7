"""What people look at: the HTML report, and the artifacts on the dashboard."""
