"""`runexp redact`: replacing what a model finds, with a bias towards recall."""
