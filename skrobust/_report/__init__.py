"""What can be guaranteed of a fitted model. `building` lists the sections."""
