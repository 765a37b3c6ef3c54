"""What makes lensing fast and has no physics: the sky index, pairs, blocks, Newton, threads."""
