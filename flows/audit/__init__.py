"""`trialforge audit`: tries to get a score that was not earned."""
