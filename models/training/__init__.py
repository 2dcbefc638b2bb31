"""What every network's training shares."""
