"""Breaks a running Longwatch at random, and checks its promises from outside."""
