"""What any kind of tagger must offer, and the model folder."""
