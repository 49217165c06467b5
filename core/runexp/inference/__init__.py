"""From text to spans with a trained model. Only `network`, `graph` and `export` import torch."""
