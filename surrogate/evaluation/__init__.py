"""Scores of models on rows that they have not seen, and their report."""
