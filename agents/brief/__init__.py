"""What a specialist is told before it proposes."""
