"""The Bi-LSTM-CRF: its fast path, its plain reference, and its clipping."""
