"""Code that runs before each local sandbox's agent, to give it Linux namespaces. Standard library only."""
