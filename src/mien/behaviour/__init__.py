"""From signals to events that a coder can check, and how far two codings agree."""
