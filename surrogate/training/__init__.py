"""What every fit shares: its circumstances, the epoch loop and its log."""
