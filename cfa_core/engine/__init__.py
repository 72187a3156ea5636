"""Training, prediction and evaluation, and the run folders that they leave."""
