"""Turns what a user typed into a store."""

import os
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_storage.directory import DirectoryStore
from dfah_storage.store import Store


def open_store(location: str | Path) -> Store:
    """The store, or the folder of one run, at this location. Nothing is written."""
    if "://" in str(location):
        raise ConfigurationError(f"{location} is not a store; give a directory")
    return DirectoryStore(os.path.expanduser(location))


def split_run(location: str | Path) -> tuple[Store, str]:
    """The store that holds a run, and the run's name in it."""
    text = str(location) if "://" in str(location) else os.path.abspath(location)
    parent, _, name = text.rstrip("/").rpartition("/")
    return open_store(parent or "/"), name
