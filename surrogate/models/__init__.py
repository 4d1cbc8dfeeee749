"""The models, their shared interface, and their file."""
