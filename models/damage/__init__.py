"""Building damage from a before and an after picture: the pair network, and U-BDD."""
