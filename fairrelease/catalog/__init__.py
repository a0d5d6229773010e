"""Published releases: where they are stored, their manifests, and reading them back."""
