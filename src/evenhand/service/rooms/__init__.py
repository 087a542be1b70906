"""The HTTP interface of `evenhand.rooms`."""
