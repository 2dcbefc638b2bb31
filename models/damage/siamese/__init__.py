"""The bundled Siamese network, which finds buildings and grades them."""
