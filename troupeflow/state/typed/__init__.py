"""What gives a stored value its types back, without validating it again. `state.values` is the way in."""
