"""Long trials on real parts, which CI does not run."""
