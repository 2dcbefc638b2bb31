"""Running a trained network on a CPU or a GPU."""
