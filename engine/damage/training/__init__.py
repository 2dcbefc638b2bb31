"""Training a damage model on the user's imagery."""
