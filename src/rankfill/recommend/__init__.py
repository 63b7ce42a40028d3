"""The recommender builder's job: ratings by id in, predictions and top lists out."""
