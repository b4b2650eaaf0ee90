"""What several front ends have in common."""
