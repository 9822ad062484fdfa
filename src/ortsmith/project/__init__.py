"""The project file and its lock."""
