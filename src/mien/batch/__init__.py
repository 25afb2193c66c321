"""Many inputs: finding them, running a job on each, and reusing earlier tracks."""
