"""What can go wrong in keeping."""


class CannotKeep(Exception):
    """The loop has state that a restart could not bring back rightly."""


class Damaged(Exception):
    """A piece is not what was stored."""


class NoRoom(Exception):
    """More memory for snapshots could get the container killed."""
