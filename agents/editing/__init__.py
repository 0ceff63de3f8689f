"""From a reply's text to edits in a checkout."""
