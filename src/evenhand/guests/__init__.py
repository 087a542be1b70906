"""Cold-start members: their ratings, exports and watchlists, and folding them into a model."""

from evenhand.guests.guest import Guest
from evenhand.guests.merging import read_exports
from evenhand.readers.exports.loading import read_export

__all__ = ["Guest", "read_export", "read_exports"]
