"""A second file, for the stack trace. Only a function imports it."""


def fail() -> None:
    raise RuntimeError("failed in the helper")  # The inner frame.
