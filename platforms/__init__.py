"""Outside services. Actors import only `port`."""
