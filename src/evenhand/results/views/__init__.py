"""A result as text, HTML or CSV. Every view works from `Recommendation.to_dict()` alone."""
