"""What `doctor` tries. A check says what it found, or raises with the fix, or returns None
where it does not apply."""

from longwatch.errors import LongwatchError


class Caution(LongwatchError):
    """Longwatch runs, but less well than it could."""
