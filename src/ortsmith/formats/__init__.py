"""Packs prefixes into what other tools take. Each format is a module with `artifacts`."""
