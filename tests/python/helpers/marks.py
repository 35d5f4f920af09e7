import pytest


def slow(*values, **options):
    """A test's parameters that are left to `make test-slow`."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)
