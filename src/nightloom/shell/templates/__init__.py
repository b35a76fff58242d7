"""Programs copied into a private home, where any Python 3 may run them."""
