"""From a target's name to the live objects that checks run on."""
