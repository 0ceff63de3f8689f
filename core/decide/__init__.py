"""The decisions, as functions of the state: what to try, keep and certify."""
