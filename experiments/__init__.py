"""The shipped manifests, packaged so that `runexp init` works outside a clone."""
