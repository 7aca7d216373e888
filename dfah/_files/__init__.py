"""Reads the files that users write: suites, policies, run specs and tables."""

from dfah._files.documents import Document, read_as, read_document
from dfah._files.tables import Row, read_table
from dfah._files.text import FileError

__all__ = ["Document", "FileError", "Row", "read_as", "read_document", "read_table"]
