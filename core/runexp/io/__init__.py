"""Reading and writing files: encodings, format detection, and helpers that formats share."""
