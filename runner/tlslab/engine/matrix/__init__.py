"""The grid of `tlslab matrix`: its cells, their runs, and the results that later commands reuse."""
