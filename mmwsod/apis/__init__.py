"""What the commands do, as Python functions. Each module imports only what it needs."""
