"""The statistics: noise, effects, promotion and turns."""
