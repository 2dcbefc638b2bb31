"""How the bundled models are trained, and the data that they are measured on."""
