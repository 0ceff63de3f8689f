"""The models of an audit: one looks for a loophole, and one closes it."""
