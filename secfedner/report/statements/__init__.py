"""Every statement about privacy, each said once. SECURITY.md has the full account.

The audit, the report, the summary and the card choose among these, and only lay them out.
"""
