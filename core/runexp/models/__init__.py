"""The `Predictor` interface, its kinds (neural, vote, rules), and the folders that store them."""
