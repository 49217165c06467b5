"""Entity linking: from a span's mention to a row of the user's table."""
