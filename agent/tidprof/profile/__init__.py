"""The model: frames, stacks, weights and quality. Plain data, no I/O."""
