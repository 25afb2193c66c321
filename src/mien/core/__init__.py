"""What every layer shares: errors, files, schemes and the track container."""
