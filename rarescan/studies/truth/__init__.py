"""What is true of simulated traits, and how a scan's results compare with it."""
