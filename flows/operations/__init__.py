"""What commands do with a campaign, other than search."""
