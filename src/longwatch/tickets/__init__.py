"""Tickets: accepted, claimed under the cap, run, and settled."""
