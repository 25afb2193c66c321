"""`mien review`: a local app in which a study's clips are watched and corrected."""
