"""Real servers on loopback, for tests and benchmarks. `.ci/install-services` installs them."""
