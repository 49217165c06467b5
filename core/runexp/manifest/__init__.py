"""From TOML to checked steps. Nothing here imports torch."""
