"""The containers and volumes of a Compose stack, which each run has its own of."""
