"""The prefix: what goes into one, how it is made, and how it reaches the user."""
