"""A campaign's copy in an S3 bucket."""
