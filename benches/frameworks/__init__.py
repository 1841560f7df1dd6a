"""Times each adapter beside its framework's own list: `make bench-frameworks`."""
