"""A model inside other programs: an HTTP server, and a spaCy component."""

# The server's default limits: on one request, and on the number of concurrent requests.
MAX_TEXTS = 1000
MAX_CHARACTERS = 100_000
MAX_REQUESTS = 256
