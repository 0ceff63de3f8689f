"""What stages are given and leave behind, and what they may not see."""
