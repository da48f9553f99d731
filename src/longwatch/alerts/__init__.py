"""Alerts: recorded with their cause, then sent."""
