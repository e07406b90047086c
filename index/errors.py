"""The one family of errors that a user can cause and mend."""


class InputError(Exception):
    """Something given to the product is wrong, and the one-line message names the cause.

    Messages reach logs and DICOM peers, so they never hold a patient's identity.
    """
