"""The user's mappers and reducers: their signatures, and running them over columns."""
