"""Moved."""

from dfah.report._renderings import render_html

__all__ = ["render_html"]
