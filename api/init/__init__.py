"""`init`: writes a first task for a repository."""
