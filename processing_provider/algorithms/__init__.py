"""The toolbox's algorithms, with their parameters, inputs and outputs."""
