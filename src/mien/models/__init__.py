"""Model folders and their runtimes; each species' weights, as data."""
