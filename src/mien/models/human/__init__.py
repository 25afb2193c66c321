"""Human faces: detector, mesh, pose, gaze, action units and emotions."""
