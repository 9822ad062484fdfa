"""Locates prebuilt packages and fetches their parts."""
