"""What integration tests share. Each tries one real part against a fake, with no sandboxed run."""

from package_mirror import downloads, mirror  # noqa: F401
