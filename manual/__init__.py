"""Writes the reference pages from the code, and helps MkDocs to build the manual."""
