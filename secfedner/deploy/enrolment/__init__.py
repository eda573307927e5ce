"""What is settled before a run: keys, cards, certificates, policy and the invitation."""
