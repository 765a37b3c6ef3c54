"""Groups of galaxies: what their members say about them, and about their haloes."""
