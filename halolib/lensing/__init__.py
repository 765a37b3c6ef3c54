"""Weak lensing: profiles, the source-by-source likelihood, its systematics, and stacking."""
