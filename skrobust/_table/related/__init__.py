"""Which rows belong together: as copies, by `groups`, by time, or by the user's `cv`.

The members' folds, the encodings of y, a report's split, its check for training rows
and the audit all ask here.
"""
