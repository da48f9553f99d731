"""The `longwatch` command: parse, call a feature, present."""
