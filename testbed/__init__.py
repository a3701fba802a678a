"""Real Kubernetes and real training frameworks on one machine, for tests and benchmarks."""
