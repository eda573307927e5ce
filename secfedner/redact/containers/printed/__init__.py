"""What PDF, scans and RTF share. They are read into plain text, and released as that."""
