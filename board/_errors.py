"""The exceptions of the board runtime."""


class BoardError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class BadImage(BoardError):
    """One image cannot be read. A run over many reports it and goes on."""
