"""Private: the Bi-LSTM-CRF, its fast path, scoring and the saved tagger."""
