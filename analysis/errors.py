class InputError(Exception):
    """Bad input. Commands print the message, which names the file, the key and the fix, and exit with 2."""
