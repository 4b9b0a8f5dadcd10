"""Building source releases that need more than setuptools: a compiler, C libraries, or Python build tools."""
