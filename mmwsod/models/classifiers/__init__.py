"""An image classifier for noisy tags."""
