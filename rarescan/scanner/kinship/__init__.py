"""Who is related to whom, and how closely."""
