"""From files to examples and back, through format plugins."""
