class InputError(Exception):
    """Bad input. Commands print the message, which names the file, the key and the fix, and exit with 2."""


class SweepStopped(Exception):
    """The sweep cannot go on, through no fault of its input. What has finished is stored, and it can be resumed."""
