"""The docker backend: containers on an internal network, with no mounts and no published ports."""
