"""How far a target or a label may be from its prediction, and when it is too far."""
