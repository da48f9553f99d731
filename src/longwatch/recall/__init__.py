"""What the agents did and what is known: sessions, vaults and memory."""
