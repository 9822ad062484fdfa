"""Reads any package or binary, judges it by the rules, and runs it."""
