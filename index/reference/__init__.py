"""The nodule library and the trained models that ship with the package."""
