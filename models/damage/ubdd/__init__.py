"""U-BDD and U-BDD++: building damage from pretrained foundation models."""
