"""The error that tritree raises for a fault in a user's input or set-up."""


class TritreeError(Exception):
    """Something the user can fix. The message is one line and names the cause."""
