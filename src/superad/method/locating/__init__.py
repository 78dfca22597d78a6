"""Find the part in a coarse overview of the frame, so that a close-up can show it in one pose."""
