"""What the likelihoods of term counts share: counting, linear scoring and leaving rows out."""
