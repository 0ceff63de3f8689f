"""Hands a recipe to the user, as a repository, a branch or a patch."""
