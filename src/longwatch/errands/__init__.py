"""Questions for a short-lived agent that can only read, and that leaves no transcript."""
