"""Runs in object storage. fsspec is imported only once a URL is met."""

import re


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(r"(\w+::)*[A-Za-z][\w+.-]*://", path) is not None
