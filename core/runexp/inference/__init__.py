"""From text to spans with a trained model. Only `network` imports torch."""
