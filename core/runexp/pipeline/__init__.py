"""From a manifest to results: what must run, running it, and keeping it. No torch here."""
