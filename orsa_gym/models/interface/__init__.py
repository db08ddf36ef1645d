"""What every model is made of, ours or anyone's: a config, a state and a pure step."""
