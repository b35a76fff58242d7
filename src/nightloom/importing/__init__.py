"""What `nightloom import` does with oh-my-pi's settings and sessions."""
