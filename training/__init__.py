"""Commands that rebuild the shipped models. Not part of the installed package."""
